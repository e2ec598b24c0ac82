"""The built-in learners. Each name is a module beside this one, and its tag in the model file."""

from typing import Literal, get_args

LearnerName = Literal["forest", "linear", "blend", "compact"]
LEARNERS: tuple[str, ...] = get_args(LearnerName)
# Those that keep their trees, and with them participants' answers.
WITH_FORESTS = ("forest", "blend")
