# Finding REFINE's functions however the script comes by them, and noticing the calls that escape.

# A call of one of the functions here, which does nothing if it is saved and run in a later session.
hook <- function(call) {
  call[[1L]] <- bquote(getOption("refine.verify")[[.(as.character(call[[1L]]))]])
  bquote(if (!is.null(getOption("refine.verify"))) .(call))
}

rewrite <- function(home, name, change) {
  if (is.null(f <- get0(name, home, inherits = FALSE))) return()
  body(f) <- change(body(f))
  replace_in(home, name, f)
}

# Run `call` at the start of another package's function, with its arguments in reach.
intercept <- function(home, name, call) {
  rewrite(home, name, function(old) bquote({ .(hook(call)); .(old) }))
}

on_loading <- function(package, action) {
  setHook(packageEvent(package, "onLoad"), function(...) unwatched(action(asNamespace(package))))
}

# The spare library has the refinepy to be tested, and an original for a script that has none.
with_spare <- function(package, libraries) {
  wanted <- length(package) == 1L && package %in% c("REFINE", "refinepy")
  if (!wanted || (is.null(libraries) && isNamespaceLoaded(package))) return(libraries)
  if (is.null(libraries)) libraries <- .libPaths()
  if (package == "REFINE") return(c(libraries, setting("SPARE")))
  state$libraries <- union(state$libraries, libraries)
  setting("SPARE")
}

# The R file that stands in for refinepy would start Python, so the package takes its place.
took_stand_in <- function(file, target) {
  if (!is.character(file) || length(file) != 1L || !isFALSE(file.info(file)$isdir)) return(FALSE)
  first <- unwatched(readLines(file, 1L, warn = FALSE))
  if (!any(grepl("# Source this file in place of library(REFINE)", first, fixed = TRUE, useBytes = TRUE))) {
    return(FALSE)
  }
  suppressPackageStartupMessages(library("refinepy"))
  list2env(mget(getNamespaceExports("refinepy"), asNamespace("refinepy")), target)
  TRUE
}

watch_sourcing <- function() {
  targets <- list(
    source = quote(if (is.environment(local)) local else if (isTRUE(local)) parent.frame() else globalenv()),
    sys.source = quote(envir)
  )
  for (name in names(targets)) rewrite(baseenv(), name, function(old) bquote({
    .file <- if (!missing(file) && is.character(file)) normalizePath(file, "/", FALSE) else ""
    .target <- .(targets[[name]])
    if (isTRUE(.(hook(quote(took_stand_in(.file, .target)))))) return(invisible())
    .value <- .(old)
    if (!isNamespace(.target)) .(hook(quote(instrument(.target, paste("file", .file)))))
    invisible(.value)
  }))
}

# A script may grow forests of its own. Only those for a copy of REFINE's functions have escaped.
check_forest <- function() {
  for (frame in if (!state$busy) rev(seq_len(sys.nframe()))) {
    f <- sys.function(frame)
    called <- utils::tail(all.names(sys.call(frame)[[1L]]), 1L)
    for (name in c("refine_fit_h_rf", "refine_predict_h_rf")) {
      by_arguments <- is_refines(f, name) && any(c("rf_params", "h_model") %in% names(formals(f)))
      if (by_arguments || identical(called, name)) {
        return(escaped(name, "the script has a copy of its own, which is not loaded as a package or by source()"))
      }
    }
  }
}

keep_workspace <- function(home) {
  if (!identical(state$main, Sys.getpid())) return()
  state$busy <- TRUE
  note_setting()
  own <- Filter(function(name) is_refines(home[[name]], name), names(signatures))
  names <- if (length(setting("TWICE"))) setdiff(ls(home), own)
  objects <- lapply(`names<-`(names, names), function(name) {
    tryCatch(comparable(home[[name]]), error = function(e) NULL)
  })
  if (length(names)) keep("workspace", objects)
  keep("end", list(
    stream = stream(), seeds = as.double(state$seeds),
    redefined = Filter(function(name) !is_instrumented(home[[name]]), own)
  ))
}

note_seed <- function(seed) {
  if (is.numeric(seed) && length(state$seeds) < 10L) state$seeds <- union(state$seeds, seed[1L])
}

watch <- function() {
  file.create(in_trace("process-", Sys.getpid()))
  options(refine.verify = environment(watch))
  rewrite(baseenv(), "find.package", function(old) bquote({
    lib.loc <- .(with_spare)(package, lib.loc)
    .(old)
  }))
  # callr clears R_TESTS for its workers.
  rewrite(baseenv(), "Sys.setenv", function(old) bquote({
    on.exit(.Internal(Sys.setenv("R_TESTS", .(Sys.getenv("R_TESTS")))))
    .(old)
  }))
  watch_sourcing()
  on_loading("refinepy", function(home) instrument(home, "refinepy"))
  on_loading("REFINE", function(home) {
    instrument(home, origin_of(getNamespaceInfo(home, "path")))
    # It may be handed a fit and never make one.
    if (setting("SIDE") == "refinepy") loadNamespace("refinepy")
  })
  on_loading("randomForestSRC", function(home) {
    for (name in c("rfsrc", "predict.rfsrc")) intercept(home, name, quote(check_forest()))
  })
  watch_files()
  if (!length(setting("MAIN"))) return(invisible())
  Sys.unsetenv("REFINE_VERIFY_MAIN")
  state$main <- Sys.getpid()
  # Both runs of a script that has no seed then draw the same numbers.
  if (length(setting("TWICE"))) set.seed(as.integer(setting("TWICE")))
  intercept(baseenv(), "set.seed", quote(note_seed(seed)))
  reg.finalizer(globalenv(), keep_workspace, onexit = TRUE)
  invisible()
}
