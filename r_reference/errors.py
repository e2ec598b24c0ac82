"""The bridge's errors and warnings."""


class BridgeError(Exception):
    """Base of the bridge's errors."""


class BridgeUnavailableError(BridgeError):
    """R, rpy2, an R package or the author's code is missing. The message says how to get it."""


class RError(BridgeError):
    """R stopped. The message is R's own."""


class RWarning(UserWarning):
    """R warned. The message is R's own."""


class VersionWarning(UserWarning):
    """The author's code or randomForestSRC is not the version that parity is stated against."""
