\name{refine_fit}
\alias{refine_fit}
\alias{refine_fit_B}
\title{Fit REFINE}
\description{
For each visit, the baseline items are regressed on that visit's answers, which gives a matrix B and
an intercept a. A random forest learns to predict this reconstruction from the baseline data, and
beta, the inverse of B, turns its prediction into a forecast. \code{refine_fit_B} stops after B, a
and beta, and draws no random number.
}
\usage{
refine_fit(Y0, followups, z_idx = NULL, ridge = 1e-6, pinv_tol = NULL,
           ntree = 1000, nodesize = 5, mtry = NULL, bootstrap = "by.root",
           samptype = "swr", na.action = "na.omit", rf_params = list(),
           learner = "forest", reconstruction = "ols",
           intercept = getOption("refine_py.intercept", "restore"))

refine_fit_B(Y0, followups, z_idx = NULL, ridge = 1e-6, pinv_tol = NULL)
}
\arguments{
\item{Y0}{The baseline: a matrix with a row for each subject, and a column for each item and
  covariate.}
\item{followups}{For each later visit, \code{list(Yt = answers, idx0 = rows)}: the answers given
  there, and the row of \code{Y0} that each row of answers belongs to.}
\item{z_idx}{The numbers of the columns of \code{Y0} that are covariates, such as age.}
\item{ridge}{What is added to the follow-up items' cross-products if they are collinear.}
\item{pinv_tol}{Singular values of B at or under this are dropped. By default only those that are
  rounding error are.}
\item{ntree, nodesize, mtry, bootstrap, samptype, na.action, rf_params}{Each forest's options; see
  \code{\link{refine_fit_h_rf}}.}
\item{learner}{What predicts the reconstruction. \code{"forest"} is the original's. \code{"blend"} mixes
  the forest with a ridge regression, and often forecasts best. \code{"linear"} is least squares.
  \code{"compact"} is a small formula that imitates the blend.}
\item{reconstruction}{How B is estimated. \code{"ols"} is the original's least squares.
  \code{"ridge"} shrinks B toward zero, \code{"aligned"} toward each item recovering itself, and
  \code{"pooled"} also toward what the visits share. The last two steady beta.}
\item{intercept}{Where B does not have full rank, as with an item that everyone answers alike, the original
  shifts some items' forecasts by a constant. \code{"restore"} undoes that, and \code{"r"} gives the
  original's numbers. At full rank they are equal.}
}
\value{
A list of class \code{refine_model}. \code{B_list}, \code{a_list}, \code{beta_list} and
\code{h_models_list} (the forests) have an entry for each visit. \code{x_idx} and \code{z_idx} are the
columns of the items and the covariates, and \code{p_in} and \code{dX} count the columns and the items.
It survives \code{saveRDS}, \code{save.image} and being sent to a worker. It holds the
participants' data whatever its learner, as the original's does.

\code{refine_fit_B} returns the first three lists, \code{x_idx} and \code{z_idx}.
}
\seealso{\code{\link{refine_predict}}, \code{\link{refine_verdict}}, \code{\link{refine_save}}}
\examples{
set.seed(42)
data <- generate_synthetic_data(N = 100, d = 3, q = 1, T = 2)
fit <- refine_fit(data$Y0, data$followups, data$z_idx, ntree = 50)
fit$beta_list[[1]]
}
