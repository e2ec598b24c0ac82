# Compares two whole runs. Arguments: the file to write, the folder of this code, the two
# traces, and a list of the pairs of files that the runs wrote with saveRDS or save.

arguments <- commandArgs(TRUE)
for (file in c("values.R", "gaps.R")) source(file.path(arguments[2L], file))
traces <- arguments[3:4]

# Workers finish in any order, so their calls are put in one that depends on the calls alone.
in_order <- function(trace) {
  files <- notes(trace, "call")
  keys <- vapply(files, function(file) {
    call <- readRDS(file)
    if (!call$in_worker) return(c("", ""))
    size <- rapply(list(0, call$value), function(x) sum(abs(x), na.rm = TRUE), "numeric")
    c(format(sum(as.double(call$start)), digits = 17), paste(call$name, signif(sum(size), 5)))
  }, c("", ""))
  structure(files[order(keys[1L, ], keys[2L, ], method = "radix")], starts = keys[1L, ])
}
calls <- lapply(traces, in_order)
starts <- lapply(calls, function(it) setdiff(attr(it, "starts"), ""))
paired <- seq_len(min(lengths(calls)))

last <- function(trace, kind) if (length(file <- notes(trace, kind))) readRDS(file[1L])
workspaces <- lapply(traces, last, "workspace")
objects <- lapply(workspaces, function(it) Filter(Negate(is.null), it))
names <- sort(as.character(union(names(objects[[1L]]), names(objects[[2L]]))), method = "radix")

saved <- function(file) {
  comparable(tryCatch(readRDS(file), error = function(e) {
    load(file, home <- new.env())
    as.list(home, sorted = TRUE)
  }))
}
pairs <- matrix(readLines(arguments[5L], encoding = "UTF-8"), 2L)

saveRDS(compress = FALSE, file = arguments[1L], list(
  calls = lapply(paired, function(k) compare_call(readRDS(calls[[1L]][k]), readRDS(calls[[2L]][k]))),
  call_counts = lengths(calls),
  workers_repeat = !all(lengths(starts)) || setequal(starts[[1L]], starts[[2L]]),
  objects = lapply(names, function(name) {
    both <- name %in% names(objects[[1L]]) && name %in% names(objects[[2L]])
    found <- if (both) gaps(objects[[1L]][[name]], objects[[2L]][[name]], name)
    list(name = name, gaps = if (both) found else gap_at(name, "exists after only one of the runs"))
  }),
  without_data = as.character(setdiff(names(workspaces[[1L]]), names)),
  same_stream = identical(last(traces[1L], "end")$stream, last(traces[2L], "end")$stream),
  files = lapply(seq_len(ncol(pairs)), function(k) tryCatch(
    list(read = TRUE, gaps = gaps(saved(pairs[1L, k]), saved(pairs[2L, k]), "its content")),
    error = function(e) list(read = FALSE)
  )),
  numbers = numbers_compared
))
