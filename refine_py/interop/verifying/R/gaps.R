# Where two comparable values differ.

# A list's names may be participants' ids, so a place names only a table's columns and our fields.
fields <- c(
  "B_list", "a_list", "beta_list", "h_models_list", "x_idx", "z_idx", "p_in", "dX", "p", "dY",
  "trees", "thresholds", "X0", "Z0", "Y0", "followups", "Yt", "idx0"
)
step <- function(value, k) {
  labels <- attr(value, "labels")
  name <- c(names(value), labels$names)[k]
  table <- "data.frame" %in% labels$class
  if (isTRUE(name %in% fields || table)) paste0("$", name) else sprintf("[[%d]]", k)
}

numbers_compared <- 0

gap_at <- function(place, how, size = Inf) list(list(place = place, how = how, size = size))

# Each part that is not identical: its place, how it differs, and by how much if it is numbers.
gaps <- function(theirs, ours, place) {
  gap <- function(...) gap_at(place, ...)
  both_numbers <- is.numeric(theirs) && is.numeric(ours)
  if (!both_numbers && typeof(theirs) != typeof(ours)) return(gap("is of another type"))
  if (length(theirs) != length(ours)) {
    rows <- c(attr(theirs, "labels")$dim[1L], attr(ours, "labels")$dim[1L])
    if (length(unique(rows)) == 2L) return(gap(sprintf("has %d rows, not %d", rows[2L], rows[1L])))
    return(gap(sprintf("has length %d, not %d", length(ours), length(theirs))))
  }
  labelled <- all.equal(attr(theirs, "labels"), attr(ours, "labels"), tolerance = 1e-8)
  found <- if (!isTRUE(labelled)) gap("has other names, dimensions or attributes")
  if (is.list(theirs)) {
    parts <- lapply(seq_along(theirs), function(k) {
      gaps(theirs[[k]], ours[[k]], paste0(place, step(theirs, k)))
    })
    return(c(found, do.call(c, parts)))
  }
  if (!both_numbers) return(c(found, if (!identical(c(theirs), c(ours))) gap("differs")))
  numbers_compared <<- numbers_compared + length(theirs)
  finite <- is.finite(theirs)
  special <- function(values) replace(as.double(values), is.na(values), NA)[!finite]
  if (any(finite != is.finite(ours)) || !identical(special(theirs), special(ours))) {
    return(c(found, gap("is missing or infinite in other places")))
  }
  size <- max(0, abs(as.double(theirs) - ours)[finite]) / max(1, abs(theirs[finite]))
  c(found, if (size > 0) gap("differs", size))
}

compare_call <- function(theirs, ours) {
  other <- function(how) gap_at("", how)
  found <- if (theirs$name != ours$name) {
    other(paste("is a call of", ours$name))
  } else if (theirs$finished != ours$finished) {
    other(if (ours$finished) "returns, where the original stops" else "stops, where the original returns")
  } else {
    c(
      gaps(theirs$value, ours$value, "result"),
      if (theirs$warnings != ours$warnings) other("gives another number of warnings"),
      if (!identical(theirs$stream, ours$stream)) other("leaves the random stream elsewhere")
    )
  }
  list(
    name = theirs$name, in_worker = theirs$in_worker, finished = theirs$finished,
    options = theirs$options, gaps = found, kinds = ours$kinds, error = ours$error,
    refused = theirs$finished && "RefineError" %in% ours$kinds,
    seconds = c(theirs$seconds, ours$seconds)
  )
}

notes <- function(trace, kind) {
  sort(list.files(trace, paste0("^", kind, "-"), full.names = TRUE), method = "radix")
}
