\name{refine_fit_h_rf}
\alias{refine_fit_h_rf}
\alias{refine_predict_h_rf}
\title{One Random Forest}
\description{Grows the trees that \pkg{randomForestSRC} grows for the same seed, and predicts with them.}
\usage{
refine_fit_h_rf(X, Y, ntree = 1000, nodesize = 5, mtry = NULL,
                bootstrap = "by.root", samptype = "swr",
                na.action = "na.omit", rf_params = list())

refine_predict_h_rf(h_model, X_new)
}
\arguments{
\item{X, Y}{What to predict from, and what to predict: matrices with the same rows.}
\item{ntree}{The number of trees.}
\item{nodesize}{A node splits if it has twice this many rows.}
\item{mtry}{Columns tried at each split; by default, the square root of their number.}
\item{bootstrap}{\code{"by.root"} draws each tree's rows, \code{"none"} gives it all of them, and
  \code{"by.user"} takes them from \code{samp} in \code{rf_params}.}
\item{samptype}{Draw with replacement (\code{"swr"}) or without (\code{"swor"}).}
\item{na.action}{\code{"na.omit"} leaves out rows that lack a value, and \code{"na.impute"} keeps them.}
\item{rf_params}{A list of any further options of \code{rfsrc}, which override those above. With one
  that refine-py does not grow itself, such as \code{case.wt}, \pkg{randomForestSRC} grows the forest,
  at its own speed.}
\item{h_model}{From \code{refine_fit_h_rf}, or an entry of a fit's \code{h_models_list}.}
\item{X_new}{Rows to predict, with the columns of \code{X}.}
}
\value{
A list of class \code{refine_h_rf}, with \code{p} and \code{dY}, the numbers of columns in and out.

\code{h_model$rf} and \code{with(h_model, rf)} give the real \code{rfsrc} object, with its out-of-bag
predictions and importance. \pkg{randomForestSRC} grows it on first use, which takes as long as the
original's fit and leaves the random stream where it is.

\code{refine_predict_h_rf} returns a matrix with a row for each row of \code{X_new}.
}
\examples{
set.seed(1)
X <- matrix(rnorm(300), 100)
forest <- refine_fit_h_rf(X, X[, 1:2]^2, ntree = 50)
refine_predict_h_rf(forest, X[1:2, ])
if (requireNamespace("randomForestSRC", quietly = TRUE)) forest$rf$ntree
}
