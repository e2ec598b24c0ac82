# This code runs as a package, and also as the plain functions that `refine-py r-shim` sources.

exported <- c(
  "generate_synthetic_data", "pinv_svd", "refine_fit", "refine_fit_B", "refine_fit_h_rf",
  "refine_load", "refine_predict", "refine_predict_h_rf", "refine_save", "refine_split_baseline",
  "refine_accuracy", "refine_coefficients", "refine_drivers", "refine_explain",
  "refine_interval", "refine_report", "refine_verdict"
)

# The stand-in sets this to its Python.
sourced_from <- NULL

# What NAMESPACE does for the package.
register_methods <- function() {
  for (generic in c("$", "[[", "[", "as.list", "length", "names", "print", "str", "with")) {
    method <- get(paste0(generic, ".refine_h_rf"))
    registerS3method(generic, "refine_h_rf", method, envir = asNamespace("utils"))
  }
}

has_rfsrc <- function() nzchar(system.file(package = "randomForestSRC"))

# library(REFINE) attaches randomForestSRC, so scripts call vimp() and its kin with no prefix.
attach_forests <- function() {
  if (has_rfsrc() && !"package:randomForestSRC" %in% search()) {
    keeping_stream(suppressPackageStartupMessages(attachNamespace("randomForestSRC")))
  }
}

.onAttach <- function(libname, pkgname) attach_forests()

# Functions that are sent to a worker need it to find this package, wherever that was installed.
.onLoad <- function(libname, pkgname) {
  listed <- function(name) strsplit(Sys.getenv(name), .Platform$path.sep, fixed = TRUE)[[1L]]
  searched <- c(listed("R_LIBS"), listed("R_LIBS_USER"), .Library.site, .Library)
  if (!normalizePath(libname) %in% normalizePath(searched, mustWork = FALSE)) {
    Sys.setenv(R_LIBS = paste(c(listed("R_LIBS"), libname), collapse = .Platform$path.sep))
  }
}
