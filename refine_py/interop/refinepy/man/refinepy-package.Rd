\name{refinepy-package}
\alias{refinepy}
\alias{refinepy-package}
\docType{package}
\title{REFINE with the Original's Numbers, Computed by refine-py}
\description{
REFINE forecasts a patient's whole questionnaire at later visits from the baseline one. Write
\code{library(refinepy)} in place of \code{library(REFINE)}, and the same seed gives the same trees
and numbers. Start with \code{\link{refine_fit}}, and ask \code{\link{refine_verdict}} how far its
result can be trusted.
}
\section{What differs from the original}{
A row to forecast that has a missing value stays in place as \code{NaN}, with a warning. The
original drops it, so that later subjects get each other's forecasts.

Row and column numbers that are negative, fractional or a logical mask are refused.

Further notes on a fit, such as subjects left out of a forest, are messages, which
\code{\link{suppressMessages}} hides. Warnings are given where the original gives them.
}
\section{Python}{
The package uses the Python that installed it. \env{RETICULATE_PYTHON} chooses another, if that
one has refine-py. \code{options(refine_py.n_jobs = 1)} limits the threads, which suits parallel
workers and changes no result.

In a terminal, \command{refine-py verify script.R --out check} runs a script under the original
and compares each of its calls with this package's. \command{refine-py r-package --alias} installs
this package under the name REFINE too.
}
\keyword{package}
