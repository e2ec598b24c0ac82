\name{refine_save}
\alias{refine_save}
\alias{refine_load}
\title{Pass a Model Between R and Python}
\description{
Writes and reads the \file{.refine} files of refine-py. Such a file holds no ids and no code, but a
forest's leaves reveal participants' answers, so only its owner may read it. Only a compact model is
shareable. Its file holds no B, a or beta, so those are \code{NA} once it is loaded.
}
\usage{
refine_save(model, path, names = NULL, visits = NULL, overwrite = FALSE)

refine_load(path)
}
\arguments{
\item{model}{From \code{\link{refine_fit}}, \code{refine_load} or the original package.}
\item{path}{The file. Saving replaces only a model file that nobody has changed.}
\item{overwrite}{Whether to replace whatever file is there.}
\item{names}{All the columns of \code{Y0}, in order, if it had no column names. Python can then match
  tables by name.}
\item{visits}{A label for each later visit.}
}
\details{
A model from Python forecasts here with whichever built-in learner it has. Its text covariates may be
given as columns of a data frame. Its totals, intervals and imputation are not applied in R, but they
are kept if it is saved again unchanged.
}
\value{
\code{refine_load} returns a model for \code{\link{refine_predict}}, with the visits' labels in
\code{attr(model, "visits")}. \code{refine_save} returns \code{path}, invisibly.
}
\examples{
set.seed(42)
data <- generate_synthetic_data(N = 100, d = 3, q = 1, T = 2)
fit <- refine_fit(data$Y0, data$followups, data$z_idx, ntree = 50)
path <- refine_save(fit, tempfile(fileext = ".refine"), visits = c("week 4", "week 8"))
attr(refine_load(path), "visits")
}
