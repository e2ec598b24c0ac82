# Gives refinepy each noted call, from the same random state, and compares the two outcomes. This
# has a process of its own, so that nothing of ours can touch the script's run.
# Arguments: the file to write, the folder of this code, the trace, and the spare library.

arguments <- commandArgs(TRUE)
for (file in c("values.R", "gaps.R")) source(file.path(arguments[2L], file))
trace <- arguments[3L]

settings <- lapply(notes(trace, "setting"), readRDS)
libraries <- c(setdiff(unlist(lapply(settings, `[[`, "libraries")), arguments[4L]), .libPaths())
.libPaths(libraries)
ours <- loadNamespace("refinepy", lib.loc = arguments[4L])
# This starts Python and loads the kernels, or stops with the reason.
invisible(suppressMessages(ours$refine_fit_h_rf(matrix(1:20), matrix(1:20), ntree = 1)))

# A forecast is made with the forest that refinepy grew, as it will be once the script is moved.
twins <- new.env()
uses_left <- function(key) {
  if (!is.null(twins[[key]])) return(twins[[key]]$uses)
  if (file.exists(file <- file.path(trace, paste0("uses-", key)))) length(readLines(file)) else 0L
}
restored <- function(value) {
  if (inherits(value, "verify_forest")) {
    key <- value[[1L]]
    forest <- twins[[key]]$forest
    if (is.null(forest)) return(readRDS(file.path(trace, paste0("loaded-", key))))
    twins[[key]]$uses <- twins[[key]]$uses - 1L
    if (!twins[[key]]$uses) twins[[key]]$forest <- NULL
    return(forest)
  }
  if (!is.list(value) || is.data.frame(value)) return(value)
  `attributes<-`(lapply(unclass(value), restored), attributes(value))
}

lost_level <- 0
fits_in_r <- 0

replay <- function(file) {
  theirs <- readRDS(file)
  found <- NULL
  done <- function(outcome, value) {
    found <<- c(outcome, list(name = theirs$name, value = comparable(value)))
    forests <- forests_in(value)
    fits_in_r <<- fits_in_r + any(vapply(forests, function(it) is.list(.subset2(it, "rf")), TRUE))
    # A restored level is a deliberate difference. Without it, nothing else may differ.
    for (k in seq_along(forests)) {
      lost_level <<- max(lost_level, abs(c(0, .subset2(forests[[k]], "level"))))
      forests[[k]][["level"]] <- NULL
    }
    for (k in seq_len(min(length(forests), length(theirs$grown)))) {
      key <- theirs$grown[k]
      if (uses_left(key)) twins[[key]] <- list(forest = forests[[k]], uses = uses_left(key))
    }
  }
  warnings <- 0L
  on_warning <- function(condition) {
    warnings <<- warnings + is_shared_warning(condition)
    if (theirs$left && warnings == theirs$warnings) stop("the script leaves the call here")
    invokeRestart("muffleWarning")
  }
  set_stream(theirs$start)
  try(silent = TRUE, suppressMessages(withCallingHandlers(
    observe(do.call(ours[[theirs$name]], restored(theirs$arguments), quote = TRUE), done),
    warning = on_warning
  )))
  c(compare_call(theirs, found), theirs[c("origin", "loaded")])
}

calls <- lapply(notes(trace, "call"), replay)
saveRDS(compress = FALSE, file = arguments[1L], list(
  calls = calls, lost_level = lost_level, numbers = numbers_compared, fits_in_r = fits_in_r,
  installed = Filter(file.exists, file.path(libraries, "refinepy", "DESCRIPTION")),
  reticulate = format(packageVersion("reticulate"))
))
