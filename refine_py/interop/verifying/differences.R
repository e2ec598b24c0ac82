# Compares what two runs recorded. Arguments: the file to write, and the two folders.

arguments <- commandArgs(TRUE)

read_all <- function(folder, kind) {
  lapply(list.files(folder, paste0("^", kind, "-"), full.names = TRUE), readRDS)
}

# Workers finish in any order, so their calls are put in one that depends on the calls alone.
read_calls <- function(folder) {
  files <- list.files(folder, "^call-", full.names = TRUE)
  keys <- vapply(files, function(file) {
    call <- readRDS(file)
    if (!call$in_worker) return(sprintf("a%09d", call$number))
    size <- rapply(list(0, call$value), function(x) sum(abs(x), na.rm = TRUE), "numeric")
    paste("b", sum(as.double(call$stream)), call$name, signif(sum(size), 5))
  }, "")
  files[order(keys, method = "radix")]
}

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

# Each part that is not identical: its place, how it differs, and by how much if it is numbers.
gaps <- function(theirs, ours, place) {
  gap <- function(how, size = Inf, at = place) list(list(place = at, how = how, size = size))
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

compare_call <- function(their_file, our_file) {
  theirs <- readRDS(their_file)
  ours <- readRDS(our_file)
  other <- function(how) list(list(place = "", how = how, size = Inf))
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
    name = theirs$name, in_worker = theirs$in_worker, options = theirs$options, gaps = found,
    kinds = ours$kinds, error = ours$error,
    refused = theirs$finished && "RefineError" %in% ours$kinds
  )
}

calls <- lapply(arguments[2:3], read_calls)
paired <- seq_len(min(lengths(calls)))
ends <- lapply(arguments[2:3], function(folder) c(read_all(folder, "end"), list(NULL))[[1L]])
objects <- lapply(ends, function(end) Filter(Negate(is.null), end$objects))
names <- sort(union(names(objects[[1L]]), names(objects[[2L]])), method = "radix")
result <- list(
  calls = unname(Map(compare_call, calls[[1L]][paired], calls[[2L]][paired])),
  call_counts = lengths(calls),
  objects = lapply(names, function(name) {
    missing <- !vapply(objects, function(it) name %in% names(it), TRUE)
    absent <- list(list(place = name, how = "exists after only one of the runs", size = Inf))
    found <- if (any(missing)) absent else gaps(objects[[1L]][[name]], objects[[2L]][[name]], name)
    list(name = name, gaps = found)
  }),
  without_data = setdiff(names(ends[[1L]]$objects), names),
  same_stream = identical(ends[[1L]]$stream, ends[[2L]]$stream),
  has_stream = !is.null(ends[[1L]]$stream) ||
    any(vapply(calls[[1L]], function(file) !is.null(readRDS(file)$stream), TRUE)),
  seeds = as.double(ends[[1L]]$seeds),
  redefined = as.character(ends[[1L]]$redefined)
)
result$numbers <- numbers_compared
saveRDS(result, arguments[1L], compress = FALSE)
