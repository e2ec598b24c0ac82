# Noting each REFINE call as the script makes it: its arguments, the random state and its result.
# Settings come from the environment, so that parallel workers share them.

setting <- function(name) strsplit(Sys.getenv(paste0("REFINE_VERIFY_", name)), "\n")[[1L]]
# `busy` is on inside a call, where the functions call each other.
state <- list2env(list(busy = FALSE, notes = 0L, seen = new.env()))

# Each function's first arguments, by which a copy of it is known.
signatures <- list(
  generate_synthetic_data = c("N", "d"), pinv_svd = c("A", "tol"),
  refine_fit = c("Y0", "followups"), refine_fit_B = c("Y0", "followups"),
  refine_fit_h_rf = c("X", "Y"), refine_predict = c("model", "Y0_new"),
  refine_predict_h_rf = c("h_model", "X_new"), refine_split_baseline = c("Y0", "z_idx")
)

in_trace <- function(...) file.path(setting("TRACE"), paste0(...))

unwatched <- function(action) {
  was <- state$busy
  state$busy <- TRUE
  on.exit(state$busy <- was)
  action
}

# Notes sort by time. A process that outlives the verification goes on without them.
keep <- function(kind, value) {
  state$notes <- state$notes + 1L
  name <- sprintf("%s-%020.6f-%d-%09d", kind, unclass(Sys.time()), Sys.getpid(), state$notes)
  if (dir.exists(setting("TRACE"))) unwatched({
    saveRDS(value, in_trace(".", name), compress = FALSE)
    file.rename(in_trace(".", name), in_trace(name))
  })
}

escaped <- function(name, why) keep("escape", list(name = name, why = why))

is_refines <- function(f, name) {
  is.function(f) && identical(names(formals(f))[1:2], signatures[[name]])
}

is_instrumented <- function(f) any(grepl("refine.verify", deparse(body(f), nlines = 2L), fixed = TRUE))

# Each function in `home` gains a first line, and is otherwise the same: it can still be sent to a
# worker or saved, and that line does nothing in a later session.
instrument <- function(home, origin) {
  for (name in names(signatures)) {
    f <- get0(name, home, inherits = FALSE)
    if (!is_refines(f, name) || is_instrumented(f)) next
    body(f) <- bquote({
      if (isFALSE(getOption("refine.verify")$state$busy)) {
        return(getOption("refine.verify")$record(.(name), .(origin), sys.function(), environment()))
      }
      .(body(f))
    })
    replace_in(home, name, f)
  }
}

replace_in <- function(home, name, value) {
  locked <- bindingIsLocked(name, home)
  unlockBinding(name, home)
  assign(name, value, home)
  if (locked) lockBinding(name, home)
}

described <- function(folder) readRDS(file.path(folder, "Meta", "package.rds"))$DESCRIPTION

is_alias <- function(folder) "Config/refinepy/alias" %in% names(described(folder))

origin_of <- function(folder) {
  if (basename(dirname(folder)) == basename(setting("SPARE"))) return("REFINE_R_SOURCE")
  paste("package", read.dcf(file.path(folder, "DESCRIPTION"), "Version"), folder)
}

# For a script that already loads refinepy, or our alias. The name REFINE may be taken.
original_code <- function() {
  if (!is.null(state$original)) return(state$original)
  code <- new.env(parent = .BaseNamespaceEnv)
  installed <- Filter(dir.exists, file.path(.libPaths(), "REFINE"))
  if (!is.null(folder <- Find(Negate(is_alias), installed))) {
    lazyLoad(file.path(folder, "R", "REFINE"), code, filter = function(it) !startsWith(it, "."))
    for (name in ls(code)) if (is.function(code[[name]])) environment(code[[name]]) <- code
  } else {
    for (file in setting("ORIGINAL")) eval(parse(file, encoding = "UTF-8", keep.source = FALSE), code)
  }
  code$.origin <- if (is.null(folder)) "REFINE_R_SOURCE" else origin_of(folder)
  suppressPackageStartupMessages(library("randomForestSRC"))
  state$original <- code
}

is_ours <- function(h_model) !is.null(unclass(h_model)[["used_columns"]])

# Tells the original's forests apart, so that each can be matched with the one that refinepy grew.
forest_key <- function(h_model) {
  rf <- unclass(h_model)[["rf"]]
  forest <- if (is.list(rf)) rf[["forest"]]
  parts <- if (is.list(forest)) c(forest$nativeArray, forest$nativeArrayTNDS["tnREGR"], forest["yvar"])
  sums <- vapply(c(parts, unclass(h_model)[c("p", "dY")]), function(part) {
    values <- as.double(unlist(part, use.names = FALSE))
    sprintf("%a", weighted(values[is.finite(values)]))
  }, "")
  writeLines(sums, file <- tempfile())
  on.exit(unlink(file))
  unname(tools::md5sum(file))
}

# An argument as it can be used in another process. A forest is kept once, and only if no noted
# call grew it. A function takes the globals that it names along.
portable <- function(value, globals = new.env(parent = globalenv())) {
  if (inherits(value, "refine_h_rf")) {
    key <- forest_key(value)
    if (!any(file.exists(in_trace(c("grown-", "loaded-"), key)))) {
      saveRDS(value, in_trace("loaded-", key), compress = FALSE)
    }
    cat("\n", file = in_trace("uses-", key), append = TRUE)
    return(structure(list(key), class = "verify_forest"))
  }
  if (is.function(value) && identical(topenv(environment(value)), globalenv())) {
    home <- environment(value)
    own <- environment(value) <- new.env(parent = globalenv())
    for (name in setdiff(all.names(body(value)), c(names(formals(value)), ls(globals)))) {
      found <- tryCatch(get0(name, home), error = function(e) NULL)
      globals[[name]] <- TRUE
      if (!identical(found, get0(name, baseenv()))) own[[name]] <- portable(found, globals)
      rm(list = name, envir = globals)
    }
  } else if (is.list(value) && !is.data.frame(value)) {
    value <- `attributes<-`(lapply(unclass(value), portable, globals), attributes(value))
  }
  value
}

# Single values only, since anything longer may describe participants.
options_of <- function(given) {
  data <- c("Y0", "followups", "z_idx", "model", "Y0_new", "X", "Y", "h_model", "X_new", "A")
  given <- c(given[setdiff(names(given), c(data, "rf_params"))], given$rf_params)
  shown <- function(value) if (is.atomic(value) && length(value) <= 1L) deparse(value)[1L] else "..."
  toString(paste(names(given), vapply(given, shown, ""), sep = " = ")[seq_along(given)])
}

# Why the original cannot answer a call that was meant for refinepy, if it cannot.
beyond_original <- function(name, supplied, frame) {
  original <- unwatched(original_code())[[name]]
  if (is.null(original)) return("the author's code was not found")
  if (length(extra <- setdiff(supplied, names(formals(original))))) {
    return(paste("the original has no", toString(extra)))
  }
  forests <- if (startsWith(name, "refine_predict")) forests_in(get(signatures[[name]][1L], frame))
  if (any(vapply(forests, is_ours, TRUE))) "the original cannot use a fit that refinepy made"
}

record <- function(name, origin, f, frame) {
  supplied <- Filter(function(it) !eval(call("missing", as.name(it)), frame), names(formals(f)))
  first_run <- setting("SIDE") == "original"
  entry <- list(name = name, loaded = origin, in_worker = !identical(state$main, Sys.getpid()))
  beyond <- if (first_run && origin == "refinepy") beyond_original(name, supplied, frame)
  if (first_run && origin == "refinepy" && is.null(beyond)) {
    f <- original_code()[[name]]
    origin <- original_code()$.origin
  } else if (!first_run && origin != "refinepy") {
    f <- unwatched(loadNamespace("refinepy"))[[name]]
  }

  # Arguments stay lazy, as in a plain run. One may draw random numbers, or make a call of its own.
  in_argument <- FALSE
  given <- function(argument) {
    before <- stream()
    in_argument <<- TRUE
    state$busy <- FALSE
    value <- get(argument, frame)
    state$busy <- TRUE
    in_argument <<- FALSE
    if (!identical(before, stream())) entry$start <<- stream()
    value
  }
  done <- function(outcome, value) {
    if (in_argument || !dir.exists(setting("TRACE"))) return()
    if (!is.null(beyond)) return(escaped(name, beyond))
    entry <- c(entry, outcome, list(origin = origin, value = comparable(value)))
    # A script that catches warnings leaves the call at one.
    entry$left <- !entry$finished && (is.null(entry$error) || isTRUE(getOption("warn") >= 2))
    if (first_run) keep_first(entry, value, supplied, frame) else keep("call", entry)
  }
  # R would seed itself from the clock inside the call, where the state could not be noted.
  if (unseeded <- is.null(stream())) set.seed(NULL)
  seeded <- entry$start <- stream()
  state$busy <- TRUE
  on.exit({
    state$busy <- FALSE
    if (unseeded && identical(stream(), seeded)) set_stream(NULL)
  })
  lazy <- lapply(`names<-`(supplied, supplied), function(it) call("given", it))
  caller <- list2env(`names<-`(list(f), name))
  observe(eval(as.call(c(as.name(name), lazy)), caller), done, function() in_argument)
}

keep_first <- function(entry, value, supplied, frame) {
  grown <- forests_in(value)
  if (any(vapply(grown, is_ours, TRUE))) {
    return(escaped(entry$name, "what the script loads as the original is refinepy's code"))
  }
  # A call that stopped early has not looked at all its arguments.
  on.exit(set_stream(entry$stream))
  arguments <- tryCatch(suppressWarnings(mget(supplied, frame)), error = function(e) NULL)
  if (is.null(arguments)) return()
  entry$arguments <- portable(arguments)
  entry$options <- tryCatch(options_of(arguments), error = function(e) NULL)
  entry$grown <- vapply(grown, forest_key, "")
  file.create(in_trace("grown-", entry$grown)[seq_along(grown)])
  note_setting()
  keep("call", entry)
}

# What this process has loaded, and where it would find refinepy and its Python.
note_setting <- function() {
  if (identical(state$loaded, loaded <- sort(loadedNamespaces()))) return()
  state$loaded <- loaded
  folders <- vapply(setdiff(loaded, c("base", "REFINE")), getNamespaceInfo, "", "path")
  needs <- function(folder) {
    fields <- tryCatch(read.dcf(file.path(folder, "DESCRIPTION"), c("Depends", "Imports")),
                       condition = function(e) "")
    any(grepl("\\bREFINE\\b", fields))
  }
  versions <- vapply(names(folders), getNamespaceVersion, "")
  version_of_r <- format(getRversion())
  keep("setting", list(
    libraries = c(state$libraries, .libPaths()), python = Sys.getenv("RETICULATE_PYTHON"),
    dependents = as.list(Filter(needs, folders)),
    packages = as.list(versions[versions != version_of_r])
  ))
}
