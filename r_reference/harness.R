# The R side of the bridge. It is evaluated in a private environment whose parent is base R, so it
# neither sees nor changes the user's workspace. Data cross as Arrow IPC streams in raw vectors.

read_table <- function(bytes) {
  table <- arrow::read_ipc_stream(bytes, as_data_frame = FALSE)
  columns <- lapply(seq_len(table$num_columns) - 1L, function(k) table$column(k)$as_vector())
  stats::setNames(columns, names(table))
}

write_table <- function(columns) {
  arrays <- lapply(columns, arrow::Array$create)
  arrow::write_to_raw(do.call(arrow::record_batch, arrays), format = "stream")
}

decode_matrix <- function(bytes, named) {
  columns <- read_table(bytes)
  values <- matrix(unlist(columns, use.names = FALSE), ncol = length(columns))
  if (named) colnames(values) <- names(columns)
  values
}

decode_vector <- function(bytes) read_table(bytes)[[1L]]

# A result becomes list(kind, names, content), which Python reads without knowing R's types.
encode <- function(value) {
  if (is.null(value)) return(list("null", character(), NULL))
  if (is.environment(value)) return(list("handle", character(), value))
  if (is.list(value)) {
    return(list("list", as.character(names(value)), lapply(unname(as.list(value)), encode)))
  }
  if (is.matrix(value)) {
    columns <- lapply(seq_len(ncol(value)), function(k) unname(value[, k]))
    names(columns) <- paste0("c", seq_along(columns))
    return(list("matrix", as.character(colnames(value)), write_table(columns)))
  }
  list("vector", character(), write_table(list(values = as.vector(value))))
}

# Keeps an R object on the R side.
handle <- function(object) list2env(list(object = object), parent = emptyenv())

# Run `action` from the given random state, and leave the session's own state as it was.
guarded <- function(action, arguments, seed, state) {
  home <- globalenv()
  saved_state <- home[[".Random.seed"]]
  saved_kinds <- RNGkind()
  # Arrow's own threads and lazy vectors would call back into R from outside Python's lock.
  saved_options <- options(arrow.use_threads = FALSE, arrow.use_altrep = FALSE)
  on.exit({
    options(saved_options)
    suppressWarnings(do.call(RNGkind, as.list(saved_kinds)))
    if (is.null(saved_state)) rm(".Random.seed", envir = home) else home[[".Random.seed"]] <- saved_state
  })
  set.seed(seed, kind = "Mersenne-Twister", normal.kind = "Inversion", sample.kind = "Rejection")
  if (length(state)) home[[".Random.seed"]] <- state

  warned <- character()
  note <- function(condition) {
    warned <<- c(warned, conditionMessage(condition))
    invokeRestart("muffleWarning")
  }
  failed <- character()
  value <- tryCatch(
    withCallingHandlers(encode(do.call(action, lapply(arguments, materialize))), warning = note),
    error = function(condition) {
      failed <<- conditionMessage(condition)
      NULL
    }
  )
  list(value, enc2utf8(warned), enc2utf8(failed), home[[".Random.seed"]])
}

# An argument arrives as list(kind, content, extra).
materialize <- function(argument) {
  content <- argument[[2L]]
  switch(argument[[1L]],
    plain = content,
    handle = content$object,
    lookup = function(n) content[[n]],
    matrix = decode_matrix(content, argument[[3L]]),
    vector = decode_vector(content),
    list = {
      entries <- lapply(content, materialize)
      if (length(argument[[3L]])) names(entries) <- argument[[3L]]
      entries
    }
  )
}

# What `library(REFINE)` would put in reach, without attaching anything.
package_scope <- function() {
  scope <- new.env(parent = baseenv())
  for (package in c("utils", "stats", "randomForestSRC")) {
    exports <- getNamespaceExports(package)
    importIntoEnv(scope, exports, asNamespace(package), exports)
  }
  scope
}

load_author <- function(files) {
  author <- new.env(parent = package_scope())
  if (length(files)) {
    for (file in files) eval(parse(file, encoding = "UTF-8", keep.source = FALSE), author)
  } else {
    # Its own environment would look through the user's workspace for the functions that it calls.
    for (name in getNamespaceExports("REFINE")) {
      value <- getExportedValue("REFINE", name)
      if (is.function(value)) {
        environment(value) <- author
        author[[name]] <- value
      }
    }
  }
  text <- unlist(lapply(sort(ls(author), method = "radix"), function(name) deparse(author[[name]])))
  list(code = handle(author), text = paste(text, collapse = ""))
}

package_version_or_blank <- function(package) {
  if (nzchar(system.file(package = package))) as.character(utils::packageVersion(package)) else ""
}

call_author <- function(author, name, arguments) do.call(author[[name]], arguments)

fit_model <- function(author, arguments) {
  model <- call_author(author, "refine_fit", arguments)
  fields <- unclass(model)
  fields$h_models_list <- lapply(model$h_models_list, handle)
  c(fields, list(model = handle(model)))
}

# The columns that a forest uses, among the items followed by the covariates.
used_columns <- function(h_model) as.integer(sub("^x", "", h_model$rf$xvar.names))

# A tree that could not be grown has a placeholder node and no leaves, and is left out.
describe_forest <- function(h_model) {
  forest <- h_model$rf$forest
  grown <- forest$leafCount[forest$nativeArray$treeID] > 0
  nodes <- forest$nativeArray[grown, c("treeID", "parmID", "contPT")]
  c(as.list(nodes), list(used = used_columns(h_model)))
}

predict_model <- function(author, model, rows) {
  list(
    predictions = unname(author$refine_predict(model, rows)),
    used = lapply(unname(model$h_models_list), used_columns)
  )
}

# For the caller's own R code, given as the text of a function.
call_text <- function(text, arguments) {
  scope <- new.env(parent = environment(call_text))
  do.call(eval(parse(text = text, keep.source = FALSE), scope), arguments)
}
