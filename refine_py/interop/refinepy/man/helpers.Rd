\name{generate_synthetic_data}
\alias{generate_synthetic_data}
\alias{refine_split_baseline}
\alias{pinv_svd}
\title{Simulated Data and Small Helpers}
\description{
\code{generate_synthetic_data} simulates a cohort to try things on. \code{refine_split_baseline}
separates a baseline's items from its covariates. \code{pinv_svd} inverts a matrix as B is inverted.
}
\usage{
generate_synthetic_data(N, d, q, T)

refine_split_baseline(Y0, z_idx = NULL)

pinv_svd(A, tol = NULL)
}
\arguments{
\item{N, d, q, T}{The numbers of subjects, items, covariates and later visits.}
\item{Y0}{The baseline matrix.}
\item{z_idx}{The numbers of its columns that are covariates.}
\item{A}{A matrix of any shape.}
\item{tol}{Singular values at or under this are dropped.}
}
\value{
\code{generate_synthetic_data} returns \code{Y0}, \code{followups} and \code{z_idx}, as
\code{\link{refine_fit}} takes them. \code{refine_split_baseline} returns the items \code{X0}, the
covariates \code{Z0} (or \code{NULL}), and their columns \code{x_idx} and \code{z_idx}. \code{pinv_svd}
returns the pseudoinverse.
}
\examples{
set.seed(42)
data <- generate_synthetic_data(N = 100, d = 3, q = 1, T = 2)
dim(refine_split_baseline(data$Y0, data$z_idx)$X0)
pinv_svd(diag(c(2, 4)))
}
