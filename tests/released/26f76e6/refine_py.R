# Source this file in place of library(REFINE). It loads the code of the R package refinepy
# straight from refine-py, so nothing has to be installed in R but reticulate.
#
# Set RETICULATE_PYTHON first, to a Python that has refine-py.

invisible(local(envir = list2env(list(target = environment()), parent = baseenv()), {
  # Starting Python draws random numbers, which must not move or create the script's stream.
  home <- globalenv()
  state <- home[[".Random.seed"]]
  # R loads its own OpenSSL here. If Python's came first, makeCluster could fail on it.
  libcurlVersion()
  found <- tryCatch(
    list(
      sources = reticulate::import("refine_py.interop.reticulate")$R_SOURCES,
      python = reticulate::import("sys")$executable
    ),
    error = function(e) {
      stop(
        "refine-py cannot be reached: install.packages(\"reticulate\"), and before sourcing this ",
        "file set RETICULATE_PYTHON to a Python that has refine-py.\n", conditionMessage(e),
        call. = FALSE
      )
    },
    finally = if (is.null(state)) {
      suppressWarnings(rm(".Random.seed", envir = home))
    } else {
      home[[".Random.seed"]] <- state
    }
  )
  code <- new.env(parent = baseenv())
  for (file in found$sources) sys.source(file, code, keep.source = FALSE)
  code$sourced_from <- found$python
  code$register_methods()
  code$attach_forests()
  code$stop_flushing()

  functions <- mget(code$exported, code)
  list2env(functions, target)
  if (identical(target, home)) {
    # A second copy on the search path outlives rm(list = ls()).
    if ("refine_py" %in% search()) detach("refine_py")
    attach(functions, name = "refine_py", warn.conflicts = FALSE)
  }
}))
