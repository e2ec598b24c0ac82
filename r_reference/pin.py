"""The versions that the port's parity is stated against."""

UPSTREAM = "https://github.com/ericstrobl/REFINE"
UPSTREAM_COMMIT = "f462a90e97735ea72bd136a5bf16ada8bc1e55d6"
UPSTREAM_LICENCE = "CC BY-NC 4.0"
# Of each file with Unix line endings.
SOURCE_SHA256 = {
    "R/REFINE.R": "9a9c72aff8700cb686eafa1261af83b6a9d9475cb79d65ba1940dd60879953f8",
    "R/generate_synthetic_data.R": (
        "39c68b13250068379ce9d33ef1f22e6b82217a2e83f8482b05271647ae38961e"
    ),
}
# An installed package has no source files, so it is known by its functions as R prints them.
DEPARSED_SHA256 = "5c750a5e48bcbf2f0ba6d75ae2d9fc3bead4fa8e25f76e4aad2654a97ac470ad"

SAME_TREES = ("3.6.0", "3.6.1")
OTHER_TREES = {"3.4.1": "grows other trees once mtry covers every live column"}


def forest_concern(version: str) -> str | None:
    if version in SAME_TREES:
        return None
    fault = OTHER_TREES.get(version, "has not been checked and may grow other trees")
    return f"randomForestSRC {version} {fault}; refine-py matches {' and '.join(SAME_TREES)}."
