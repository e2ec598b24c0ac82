"""Running R scripts that reach this Python through reticulate."""

import os
import subprocess
import sys

from refine_py.interop import SHIM_PATH


def rscript(code, folder, **variables):
    """The script's output. In it, SHIM is the path of our R file."""
    script = folder / "script.R"
    script.write_text(f'SHIM <- Sys.getenv("SHIM")\n{code}\n', encoding="utf-8")
    env = os.environ | {"RETICULATE_PYTHON": sys.executable, "SHIM": str(SHIM_PATH)}
    env |= {name: str(value) for name, value in variables.items()}
    # rpy2 marks this process as one in which R is running; the script's R is another.
    env = {name: it for name, it in env.items() if it and "SESSION_INITIALIZED" not in name}
    done = subprocess.run(["Rscript", script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
