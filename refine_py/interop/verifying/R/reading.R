# Reads a script without running it, to learn whether a second run is known to be safe.
# Arguments: the file to write, the folder of this code, and the script.

local({
arguments <- commandArgs(TRUE)
listed <- readLines(file.path(arguments[2L], "harmless.txt"))
listed <- unlist(strsplit(listed[!startsWith(listed, "#")], " +"))
harmless <- c(listed, getNamespaceExports("stats"), getNamespaceExports("graphics"))
packages <- c("REFINE", "refinepy", "randomForestSRC", "boot", "base", "stats", "utils", "graphics", "grDevices")
clocks <- c("Sys.time", "Sys.Date", "date", "proc.time", "system.time", "Sys.getpid", "tempfile", "tempdir", "toc")

profiles <- c(Sys.getenv("R_PROFILE_USER"), ".Rprofile", "~/.Rprofile")
profile <- utils::head(profiles[file.exists(profiles)], 1L)
read <- function(file) tryCatch(as.list(parse(file, keep.source = FALSE)), error = function(e) list())
code <- do.call(c, lapply(c(profile, arguments[3L]), read))

# Every call, name and text in the code.
parts <- function(it) {
  inner <- if (is.call(it) || is.pairlist(it)) Filter(function(x) !identical(x, quote(expr = )), as.list(it))
  c(list(it), do.call(c, lapply(unname(inner), parts)))
}
everything <- do.call(c, lapply(code, parts))
calls <- Filter(is.call, everything)
head_of <- function(call) paste(deparse(call[[1L]], backtick = FALSE), collapse = "")
calls_of <- function(names) Filter(function(it) head_of(it) %in% names, calls)
is_word <- function(it) is.name(it) || (is.character(it) && length(it) == 1L && !is.na(it))
word <- function(it) if (is_word(it)) as.character(it) else ""

assignments <- calls_of(c("<-", "=", "<<-", "for"))
variable <- function(call) c(all.vars(call[[2L]]), word(call[[2L]]))[1L]
parameters <- unlist(lapply(calls_of("function"), function(it) names(it[[2L]])))
is_definition <- function(it) is.call(it[[3L]]) && head_of(it[[3L]]) == "function"
own_functions <- vapply(Filter(is_definition, assignments), variable, "")
of_r <- function(name) nzchar(name) && nchar(name, "bytes") < 100L && exists(name, globalenv(), mode = "function")

# A function may be named anywhere, even in a text, as in sapply(files, "unlink").
fields <- vapply(calls_of(c("$", "@")), function(it) word(it[[3L]]), "")
texts <- vapply(Filter(is.character, everything), word, "")
names <- vapply(Filter(is.name, everything), word, "")
named <- c(texts, setdiff(names, c(vapply(assignments, variable, ""), parameters, fields)))
called <- sub(sprintf("^(%s)::", paste(packages, collapse = "|")), "", vapply(calls, head_of, ""))
called <- called[!startsWith(called, "(function")]
loaded <- vapply(calls_of(c("library", "require", "::")), function(it) word(as.list(it)[2L][[1L]]), "")
targets <- vapply(calls_of("do.call"), function(it) word(as.list(it)[2L][[1L]]), "")
own <- Filter(Negate(of_r), c(own_functions, parameters))
unknown <- c(
  setdiff(c(called, Filter(of_r, named)), c(harmless, own)),
  setdiff(loaded, packages),
  if (length(setdiff(targets, c(harmless, own_functions)))) "do.call"
)

# What is worked out from a clock differs between any two runs.
timed <- character()
repeat {
  reads_clock <- function(it) any(all.names(it[[3L]]) %in% c(clocks, timed))
  more <- setdiff(vapply(Filter(reads_clock, assignments), variable, ""), timed)
  if (!length(more)) break
  timed <- c(timed, more)
}

has <- function(package) nzchar(system.file(package = package))
saveRDS(compress = FALSE, file = arguments[1L], list(
  unknown = as.character(unique(unknown)), timed = timed, reads_clock = any(called %in% clocks),
  # It may then find packages where this process does not.
  brings_its_own = length(profile) > 0 || any(c(".libPaths", "source", "sys.source") %in% called) ||
    "lib.loc" %in% unlist(lapply(calls, base::names)),
  lacking = Filter(Negate(has), c("reticulate", "randomForestSRC", "REFINE")),
  profile = normalizePath(profile, "/"), r_version = format(getRversion())
))
})
