# Results in a form in which the two sides' can be compared, and comparing them.

stream <- function() globalenv()[[".Random.seed"]]

set_stream <- function(value) {
  if (!is.null(value)) assign(".Random.seed", value, globalenv())
  else if (!is.null(stream())) rm(".Random.seed", envir = globalenv())
}

weighted <- function(values) sum(values * (seq_along(values) %% 1009 + 1), na.rm = TRUE)

# Whichever way a forest is held, its size and two sums over its nodes tell it from another.
forest_summary <- function(h_model) {
  h_model <- unclass(h_model)
  columns <- h_model[["split_columns"]]
  cuts <- h_model[["thresholds"]]
  if (is.list(rf <- h_model[["rf"]]) && is.list(rf[["forest"]])) {
    nodes <- rf$forest$nativeArray
    nodes <- nodes[rf$forest$leafCount[nodes$treeID] > 0, ]
    columns <- c(0, as.numeric(substring(rf$xvar.names, 2L)))[nodes$parmID + 1L] - 1
    cuts <- nodes$contPT[nodes$parmID > 0]
  }
  list(
    p = h_model$p, dY = h_model$dY,
    trees = sprintf("%d %.0f", length(columns), weighted(columns + 2)),
    thresholds = weighted(cuts[is.finite(cuts)]) / max(1, weighted(is.finite(cuts)))
  )
}

# A forest itself, or those of a fit.
forests_in <- function(value) {
  if (inherits(value, "refine_h_rf")) return(list(value))
  if (inherits(value, "refine_model")) unname(unclass(value)$h_models_list)
}

# The data in a value, as lists and vectors. Code, clocks and connections have none.
comparable <- function(value, depth = 0L) {
  if (inherits(value, "refine_h_rf")) return(forest_summary(value))
  if (is.environment(value) && depth == 0L && !is.object(value) && !isNamespace(value)) {
    value <- if (!identical(value, globalenv())) as.list(value, sorted = TRUE)
  }
  if (isS4(value) && !is.environment(value)) value <- attributes(value)
  without_data <- inherits(value, c("proc_time", "connection", "cluster", "sessionInfo"))
  if (without_data || depth > 30L || !(is.atomic(value) || is.list(value))) return(NULL)
  labels <- attributes(value)
  attributes(value) <- NULL
  if (is.list(value)) {
    value <- lapply(value, comparable, depth + 1L)
    value[labels$names %in% c("ctime.internal", "ctime.external") & "rfsrc" %in% labels$class] <- NA
  } else if (is.character(value) && nzchar(copy <- Sys.getenv("REFINE_VERIFY_COPY"))) {
    # The second run works in a copy of the folder, under another name.
    moved <- grepl(copy, value, fixed = TRUE, useBytes = TRUE)
    value[moved] <- gsub(copy, Sys.getenv("REFINE_VERIFY_FOLDER"), value[moved], fixed = TRUE)
  }
  if (length(labels)) attr(value, "labels") <- lapply(labels[sort(names(labels))], comparable, 30L)
  if (length(labels$dimnames)) attr(value, "labels")$dimnames <- labels$dimnames
  value
}

# How a call went: its value, its warnings, and where it left the stream. `done` gets that even if
# the call does not return. Conditions do not count while `paused()`.
observe <- function(call, done, paused = function() FALSE) {
  outcome <- list(kinds = character(), warnings = 0L, finished = FALSE)
  began <- proc.time()[[3L]]
  on.exit({
    outcome$seconds <- proc.time()[[3L]] - began
    outcome$stream <- stream()
    done(outcome, if (outcome$finished) value)
  })
  note <- function(condition) {
    if (paused()) return()
    outcome$kinds <<- c(outcome$kinds, class(condition)[1L])
    if (inherits(condition, "error")) outcome$error <<- conditionMessage(condition)
    outcome$warnings <<- outcome$warnings + is_shared_warning(condition)
  }
  value <- withCallingHandlers(call, condition = note)
  outcome$finished <- TRUE
  value
}

# The warning for a row that is kept in place has no counterpart in the original.
is_shared_warning <- function(condition) {
  inherits(condition, "warning") && !inherits(condition, "MissingForecastWarning")
}
