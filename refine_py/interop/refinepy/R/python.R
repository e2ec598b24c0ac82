# Reaching Python. Nothing here keeps a Python object, so all that a script holds can be saved,
# sent to a worker, or loaded in another session.

restore_stream <- function(state) {
  home <- globalenv()
  if (!is.null(state)) {
    home[[".Random.seed"]] <- state
  } else if (exists(".Random.seed", envir = home, inherits = FALSE)) {
    rm(".Random.seed", envir = home)
  }
}

keeping_stream <- function(action) {
  state <- globalenv()[[".Random.seed"]]
  on.exit(restore_stream(state))
  action
}

installing_python <- function() {
  if (!is.null(sourced_from)) return(sourced_from)
  note <- system.file("python.txt", package = "refinepy")
  noted <- if (nzchar(note)) readLines(note, 1L, encoding = "UTF-8") else ""
  if (file.exists(noted)) return(noted)
  # The package was handed on from another machine, or renv has restored it.
  beside <- dirname(normalizePath(Sys.which("refine-py"), mustWork = FALSE))
  near <- file.path(beside[nzchar(beside)], c("python", "python.exe", "../python.exe"))
  candidates <- c(near, Sys.which(c("python3", "python")))
  c(Find(has_port, candidates[file.exists(candidates)]), noted)[[1L]]
}

has_port <- function(python) {
  check <- c("-c", shQuote("import refine_py"))
  suppressWarnings(system2(python, check, stdout = FALSE, stderr = FALSE)) == 0L
}

# After each command reticulate would flush Python's output, and in passing seed the session.
stop_flushing <- function() {
  if (is.null(getOption("reticulate.autoflush"))) options(reticulate.autoflush = FALSE)
}

# reticulate activates a conda environment twice, which takes seconds, and only Windows needs it.
# It does not do so for a Python that it reaches through links.
without_activation <- function(python) {
  home <- dirname(dirname(python))
  if (.Platform$OS.type != "unix" || !dir.exists(file.path(home, "conda-meta"))) return(python)
  links <- file.path(tempfile("python"), c("bin/python", "lib"))
  dir.create(dirname(links[[1L]]), recursive = TRUE)
  if (all(file.symlink(c(python, file.path(home, "lib")), links))) links[[1L]] else python
}

# The user's own choice of Python stands if it can do the work.
start_python <- function() {
  chosen <- Sys.getenv("RETICULATE_PYTHON")
  ours <- installing_python()
  if (file.exists(ours) && chosen != ours && !(nzchar(chosen) && has_port(chosen))) {
    Sys.setenv(RETICULATE_PYTHON = without_activation(ours))
    on.exit(Sys.setenv(RETICULATE_PYTHON = chosen))
    if (!nzchar(chosen)) on.exit(Sys.unsetenv("RETICULATE_PYTHON"))
  } else if (nzchar(ours) && !nzchar(chosen)) {
    stop("the Python that installed this package, ", ours, ", is gone, and no other was found.")
  }
  stop_flushing()
  # R loads its own OpenSSL here. If Python's came first, makeCluster could fail on it.
  libcurlVersion()
  reticulate::import("sys")
}

port <- function() {
  if (!is.null(sourced_from)) register_methods()
  keeping_stream(tryCatch(
    {
      # What reticulate has to say here must not trip a script's tryCatch.
      if (!reticulate::py_available()) suppressWarnings(start_python())
      reticulate::import("refine_py.interop.reticulate")
    },
    error = function(e) {
      stop(
        "refine-py cannot be reached: ", conditionMessage(e), "\nRun `refine-py r-package` again ",
        "in a terminal, and restart R. If the script starts Python itself, that Python needs ",
        "refine-py too.",
        call. = FALSE
      )
    }
  ))
}

# The original's two warnings, and the one that stands for a row that it drops. Scripts catch
# warnings to discard a fit, so all else that we have to say is a message.
warning_kinds <- c("RankDeficientWarning", "UnstableInverseWarning", "MissingForecastWarning")

# Under the alias, what the original leaves out by its own options is left out as silently.
stands_for_original <- function() {
  isNamespaceLoaded("REFINE") && identical(environment(asNamespace("REFINE")$refine_fit), environment(tell))
}

tell <- function(text, kind) {
  if (kind %in% warning_kinds) {
    warning(warningCondition(text, class = c(kind, "simpleWarning")))
  } else if (!(kind == "DroppedRowsWarning" && stands_for_original())) {
    note <- simpleMessage(paste0("refinepy: ", text, "\n"))
    message(structure(note, class = c(kind, class(note))))
  }
}

refuse <- function(...) stop(errorCondition(paste0(...), class = c("RefineError", "simpleError")))

ask <- function(action, ...) {
  arguments <- list(...)
  module <- port()
  # reticulate gives an unseeded session a seed, which the original does only when it draws.
  untouched <- is.null(globalenv()[[".Random.seed"]])
  on.exit(if (untouched) restore_stream(NULL))
  drawing <- function(draw) {
    function(...) {
      untouched <<- FALSE
      draw(...)
    }
  }
  draws <- lapply(list(runif = stats::runif, rnorm = stats::rnorm, sample = sample.int), drawing)
  answer <- module$serve(action, arguments, draws)
  for (k in seq_along(answer$warnings)) tell(answer$warnings[[k]], answer$kinds[[k]])
  if (!is.null(answer$error)) refuse(answer$error)
  from_python(answer$value)
}

# Python hands back a vector as an array of one dimension.
from_python <- function(value) {
  if (is.list(value)) return(lapply(value, from_python))
  if (length(dim(value)) == 1L) dim(value) <- NULL
  value
}

# An integer NA would reach Python as a number, and a long vector as a slow list.
numbers <- function(x, name) {
  x <- if (is.null(x)) "" else as.matrix(x)
  if (!is.numeric(x) && !is.logical(x)) refuse(name, " must be a matrix of numbers")
  matrix(as.double(x), nrow(x), ncol(x))
}

indices <- function(x, name) {
  if (is.character(x)) refuse(name, " must hold numbers; match() gives those of names")
  if (length(x)) as.array(if (is.logical(x)) x else as.double(x))
}

as_arrays <- function(x) {
  if (is.list(x)) lapply(as.list(x), as_arrays) else if (is.numeric(x)) as.array(x) else x
}

threads <- function() as.integer(getOption("refine_py.n_jobs", -1L))
