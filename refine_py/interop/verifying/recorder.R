# The code of a throwaway package named REFINE, through which a script reaches one side of a
# comparison: the user's copy of the author's code, sourced as it is, or ours. It notes each call's
# result, and holds nothing of either side. Its settings come from the environment, so that
# parallel workers share them.

setting <- function(name) strsplit(Sys.getenv(paste0("REFINE_VERIFY_", name)), "\n")[[1L]]
state <- new.env()
functions <- c(
  "generate_synthetic_data", "pinv_svd", "refine_fit", "refine_fit_B", "refine_fit_h_rf",
  "refine_predict", "refine_predict_h_rf", "refine_split_baseline"
)
for (name in functions) assign(name, eval(bquote(function(...) recorded(.(name))(...))))
refine_load <- function(...) code_of("refinepy")$refine_load(...)
refine_save <- function(...) code_of("refinepy")$refine_save(...)

code_of <- function(side) {
  if (is.null(state[[side]])) {
    code <- new.env(parent = if (side == "original") .BaseNamespaceEnv else baseenv())
    for (file in setting(toupper(side))) {
      if (!dir.exists(file)) {
        eval(parse(file, encoding = "UTF-8", keep.source = FALSE), code)
        next
      }
      lazyLoad(file.path(file, "R", "REFINE"), code, filter = function(it) !startsWith(it, "."))
      for (name in ls(code)) if (is.function(code[[name]])) environment(code[[name]]) <- code
    }
    if (side == "refinepy") code$sourced_from <- setting("PYTHON")
    state[[side]] <- code
  }
  state[[side]]
}

stream <- function() globalenv()[[".Random.seed"]]

keep <- function(kind, value) {
  name <- tempfile(paste0(kind, "-", Sys.getpid(), "-"), setting("TRACE"), ".rds")
  saveRDS(value, name, compress = FALSE)
}

recorded <- function(name) {
  function(...) {
    target <- code_of(setting("SIDE"))[[name]]
    suppressPackageStartupMessages(library("randomForestSRC"))
    entry <- list(name = name, kinds = character(), warnings = 0L, finished = FALSE)
    on.exit({
      state$calls <- entry$number <- sum(state$calls, 1L)
      entry$in_worker <- !identical(state$main, Sys.getpid())
      entry$stream <- stream()
      keep("call", entry)
    })
    note <- function(condition) {
      entry$kinds <<- c(entry$kinds, class(condition)[1L])
      if (inherits(condition, "error")) entry$error <<- conditionMessage(condition)
      # The warning for a row that is kept in place has no counterpart.
      shared <- inherits(condition, "warning") && !inherits(condition, "MissingForecastWarning")
      entry$warnings <<- entry$warnings + shared
    }
    # In a repeat, this makes sure that whatever times the call comes out otherwise.
    if (length(setting("REPEAT"))) Sys.sleep(0.02)
    value <- withCallingHandlers(target(...), condition = note)
    entry$finished <- TRUE
    entry$value <- comparable(value)
    entry$options <- tryCatch(options_of(target, list(...)), error = function(e) NULL)
    value
  }
}

# Single values only, since anything longer may describe participants.
options_of <- function(target, arguments) {
  given <- as.list(match.call(target, as.call(c(quote(target), arguments))))[-1L]
  data <- c("Y0", "followups", "z_idx", "model", "Y0_new", "X", "Y", "h_model", "X_new", "A")
  given <- c(given[setdiff(names(given), c(data, "rf_params"))], given$rf_params)
  shown <- function(value) if (is.atomic(value) && length(value) <= 1L) deparse(value) else "..."
  toString(paste(names(given), vapply(given, shown, ""), sep = " = ")[seq_along(given)])
}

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
  weighted <- function(values) sum(values * (seq_along(values) %% 1009 + 1))
  list(
    p = h_model$p, dY = h_model$dY,
    trees = sprintf("%d %.0f", length(columns), weighted(columns + 2)),
    thresholds = weighted(cuts[is.finite(cuts)]) / max(1, weighted(is.finite(cuts)))
  )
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
  }
  if (length(labels)) attr(value, "labels") <- lapply(labels[sort(names(labels))], comparable, 30L)
  if (length(labels$dimnames)) attr(value, "labels")$dimnames <- labels$dimnames
  value
}

# Run `code` at the start of one of R's own functions, with its arguments in reach.
intercept <- function(package, name, code) {
  for (home in c(asNamespace(package), if (paste0("package:", package) %in% search()) {
    as.environment(paste0("package:", package))
  })) {
    changed <- get0(name, home, inherits = FALSE)
    if (is.null(changed)) next
    body(changed) <- call("{", code, body(changed))
    unlockBinding(name, home)
    assign(name, changed, home)
    lockBinding(name, home)
    if (package == "base") break
  }
}

real_path <- function(path) {
  if (file.exists(path) || dirname(path) == path) return(normalizePath(path, "/", FALSE))
  paste0(sub("/$", "", real_path(dirname(path))), "/", basename(path))
}

# List each file that the script names. One outside its working copy is first backed up, so that
# the next run can find it as it was.
note_files <- function(paths, mode = "") {
  if (isTRUE(state$noting) || !is.character(paths)) return(invisible())
  state$noting <- TRUE
  on.exit(state$noting <- FALSE)
  below <- function(path, folders) any(startsWith(path, paste0(folders, "/")))
  reading <- grepl("^r[tb]?$", mode)[1L]
  for (path in paths[!is.na(paths) & nzchar(paths) & nchar(paths, "bytes") < 1000L]) {
    path <- tryCatch(real_path(path), error = function(e) "", warning = function(w) "")
    inside <- below(path, setting("COPY"))
    if (!nzchar(path) || (!inside && below(path, state$not_the_scripts))) next
    if (dir.exists(path) || isTRUE(state$seen[[key <- paste(reading, path)]])) next
    state$seen[[key]] <- TRUE
    entry <- list(path = path, existed = file.exists(path), time = as.numeric(Sys.time()))
    entry$reading <- reading
    entry$guarded <- !inside && !reading
    if (entry$guarded && entry$existed) {
      entry$backup <- tempfile("backup-", setting("TRACE"))
      entry$guarded <- file.copy(path, entry$backup, copy.date = TRUE)
    }
    keep("file", entry)
  }
}

watch_files <- function() {
  state$seen <- new.env()
  state$not_the_scripts <- normalizePath(
    c(R.home(), .libPaths(), tempdir(), setting("OWN"), "/dev", "/proc", "/sys", "/etc", "/usr"),
    "/", FALSE
  )
  noting <- function(...) as.call(list(note_files, ...))
  for (name in c("file", "gzfile", "bzfile", "xzfile", "zstdfile")) {
    intercept("base", name, noting(quote(description), quote(open)))
  }
  # Packages that write from compiled code pass the name through the first two.
  for (name in c("path.expand", "normalizePath", "dir.create")) {
    intercept("base", name, noting(quote(path)))
  }
  for (name in c("file.create", "file.remove")) intercept("base", name, noting(quote(c(...))))
  intercept("base", "file.append", noting(quote(file1)))
  intercept("base", "file.rename", noting(quote(c(from, to))))
  intercept("base", "file.copy", noting(quote(c(to, file.path(to, basename(from))))))
  deleted <- quote(list.files(Sys.glob(as.character(x)), all.files = TRUE, full.names = TRUE,
                              recursive = TRUE))
  intercept("base", "unlink", noting(bquote(c(Sys.glob(as.character(x)), .(deleted)))))
  pages <- function(name) {
    if (isTRUE(grepl("%[0-9]*d", name))) sprintf(name, 1:99) else name
  }
  for (name in c("png", "jpeg", "tiff", "bmp", "svg", "cairo_pdf", "pdf", "postscript")) {
    argument <- as.name(if (name %in% c("pdf", "postscript")) "file" else "filename")
    intercept("grDevices", name, noting(as.call(list(pages, argument))))
  }
}

# A script may source the author's files, or our stand-in, instead of loading a package.
stands_for_refine <- function(file) {
  if (!is.character(file) || length(file) != 1L || !utils::file_test("-f", file)) return(FALSE)
  lines <- readLines(file, warn = FALSE)
  originals <- Filter(Negate(dir.exists), setting("ORIGINAL"))
  any(vapply(originals, function(it) identical(readLines(it, warn = FALSE), lines), TRUE)) ||
    any(grepl("import(\"refine_py.interop.reticulate\")", lines, fixed = TRUE, useBytes = TRUE))
}

put_functions <- function(local, caller) {
  target <- if (is.environment(local)) local else if (isTRUE(local)) caller else globalenv()
  list2env(mget(functions, environment(put_functions)), target)
  suppressPackageStartupMessages(library("REFINE"))
  invisible()
}

keep_workspace <- function(home) {
  if (!identical(state$main, Sys.getpid())) return()
  objects <- lapply(stats::setNames(nm = setdiff(ls(home), functions)), function(name) {
    tryCatch(comparable(home[[name]]), error = function(e) NULL)
  })
  own <- function(name) identical(environment(home[[name]]), environment(keep_workspace))
  keep("end", list(
    objects = objects, stream = stream(), seeds = state$seeds,
    redefined = Filter(Negate(own), intersect(functions, ls(home)))
  ))
}

# Called by the start-up file, in the script's process and in each worker that it starts.
watch <- function() {
  # As the package does on loading. A process may be handed a fit and never make one.
  if (setting("SIDE") == "refinepy") code_of("refinepy")$register_methods()
  watch_files()
  intercept("base", "source", bquote(
    if (!missing(file) && .(stands_for_refine)(file)) return(.(put_functions)(local, parent.frame()))
  ))
  if (!length(setting("MAIN"))) return(invisible())
  Sys.unsetenv("REFINE_VERIFY_MAIN")
  state$main <- Sys.getpid()
  note_seed <- function(seed) state$seeds <- utils::head(unique(c(state$seeds, seed)), 10L)
  intercept("base", "set.seed", as.call(list(note_seed, quote(seed))))
  reg.finalizer(globalenv(), keep_workspace, onexit = TRUE)
  invisible()
}
