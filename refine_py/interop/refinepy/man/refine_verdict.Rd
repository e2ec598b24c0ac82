\name{refine_verdict}
\alias{refine_verdict}
\alias{refine_accuracy}
\alias{refine_coefficients}
\alias{refine_drivers}
\alias{refine_explain}
\alias{refine_interval}
\alias{refine_report}
\title{How Far a Fit Can Be Trusted}
\description{
Good forecasts can come with coefficients that are noise. These functions say how good the forecasts
are for subjects who were held out of training, which baseline answers they rest on, and whether beta would
come out the same again. The original has none of them, and none moves the random stream.
}
\usage{
refine_verdict(model)

refine_accuracy(model)

refine_coefficients(model)

refine_drivers(model)

refine_explain(model, Y0_new)

refine_interval(model, Y0_new, level = 0.9)

refine_report(model, path, overwrite = FALSE)
}
\arguments{
\item{model}{From \code{\link{refine_fit}} or \code{\link{refine_load}}, and not edited since. The
  first call on a fit takes longer, since it fits again and resamples the subjects 500 times.}
\item{Y0_new}{Baselines, as for \code{\link{refine_predict}}.}
\item{level}{The share of real answers that the bounds should hold, from 0.5 to 0.99.}
\item{path}{The HTML file to write. It replaces only an earlier report that nobody has changed.}
\item{overwrite}{Whether to replace whatever file is there.}
}
\value{
\code{refine_verdict} returns a data frame with a row for each visit: its subjects, its mean held-out
accuracy, the \code{verdict} on beta (\code{"reliable"}, \code{"mostly prior"}, \code{"uncertain"} or
\code{"unreliable"}), and an \code{explanation} of it.

\code{refine_accuracy} has a row for each visit and item: the held-out \code{correlation} and
\code{r2}, and the same for carrying the baseline answer forward. R2 is 1 for a perfect forecast, and
0 for guessing the visit's average. It also has R2's 95\% interval, a ridge regression's R2, the bias,
the calibration slope and the coverage of 90\% intervals.

\code{refine_coefficients} has a row for each entry of beta, with its 95\% interval (\code{lower} and
\code{upper}) and whether that excludes zero. Beta is the method's decoder, and its entries are not
the effects of one item on another.

\code{refine_drivers} has those: for each visit, the \code{effect} of each baseline column (\code{source})
on each later item (\code{target}) given the others, with its 95\% interval, and whether it is
\code{supported} at a false discovery rate of 5\%. They are associations over time, not causes.

\code{refine_explain} returns, for each visit, an array of subjects by terms by items. The terms are the
average forecast and each baseline column's part (its Shapley value), and they add up to the forecast.

\code{refine_interval} returns, for each visit, the matrices \code{forecast}, \code{lower} and
\code{upper}, of subjects by items.

\code{refine_report} writes one page that needs no network and is shareable, and returns
\code{path}, invisibly.
}
\examples{
set.seed(42)
data <- generate_synthetic_data(N = 100, d = 3, q = 1, T = 2)
fit <- refine_fit(data$Y0, data$followups, data$z_idx, ntree = 50)
refine_verdict(fit)[c("visit", "r2", "verdict")]
head(refine_accuracy(fit))
head(refine_coefficients(fit))
head(refine_drivers(fit))
refine_explain(fit, data$Y0[1:2, ])[[1]][1, , ]
refine_interval(fit, data$Y0[1:2, ])[[1]]$upper
refine_report(fit, tempfile(fileext = ".html"))
}
