\name{refine_predict}
\alias{refine_predict}
\title{Forecast Every Visit from Baselines}
\description{Applies each visit's forest to the baselines, and decodes the result with beta.}
\usage{refine_predict(model, Y0_new)}
\arguments{
\item{model}{From \code{\link{refine_fit}}, \code{\link{refine_load}} or the original package.}
\item{Y0_new}{A matrix of baselines, with the training columns in order. For a model from
  \code{refine_load}, named columns are matched by name.}
}
\value{
For each visit, a matrix of subjects by items. A subject who lacks a value keeps their row, as
\code{NaN}, and there is a warning.
}
\examples{
set.seed(42)
data <- generate_synthetic_data(N = 100, d = 3, q = 1, T = 2)
fit <- refine_fit(data$Y0, data$followups, data$z_idx, ntree = 50)
refine_predict(fit, data$Y0[1:2, ])
}
