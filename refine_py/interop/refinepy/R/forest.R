# One forest. Ours holds its trees as plain vectors, and in `rf` a function that has
# randomForestSRC grow the same trees. The methods here call that function, so scripts see its result.

`$.refine_h_rf` <- function(x, name) grown_if_asked(.subset2(x, name, exact = FALSE), name)

# The fields that the original has, and any that a script has added. Ours are there, but not listed.
names.refine_h_rf <- function(x) setdiff(names(unclass(x)), attr(x, "unlisted"))

length.refine_h_rf <- function(x) length(names(x))

as_forest <- function(fields) {
  listed <- intersect(c("rf", "p", "dY"), names(fields))
  unlisted <- setdiff(c(names(fields), "level"), listed)
  structure(fields, unlisted = unlisted, class = "refine_h_rf")
}

`[[.refine_h_rf` <- function(x, i, ...) {
  if (length(i) > 1L) return(x[[i[1L]]][[i[-1L]]])
  grown_if_asked(.subset2(x, if (is.numeric(i)) names(x)[[i]] else i, ...), i)
}

`[.refine_h_rf` <- function(x, i) {
  fields <- unclass(x)[if (!missing(i) && is.character(i)) i else names(x)[i]]
  lapply(fields, function(value) if (is.function(value)) value() else value)
}

as.list.refine_h_rf <- function(x, ...) x[]

with.refine_h_rf <- function(data, expr, ...) {
  fields <- list2env(unclass(data), parent = parent.frame())
  if (is.function(fields$rf)) delayedAssign("rf", data[["rf"]], assign.env = fields)
  eval(substitute(expr), fields)
}

grown_if_asked <- function(value, name) {
  if (is.null(value) && identical(name, "rf")) {
    refuse(
      "this fit has no rfsrc object, nor the training data to grow one from: it was read from a ",
      "model file, saved by an early stand-in, or had it removed. Fit it again to use `rf`"
    )
  }
  if (is.function(value)) value() else value
}

print.refine_h_rf <- function(x, ...) {
  kind <- c(.subset2(x, "tag"), "$rf gives its rfsrc object")[1L]
  cat("<REFINE learner:", x$p, "columns in,", x$dY, "out;", paste0(kind, ">\n"))
  invisible(x)
}

str.refine_h_rf <- function(object, ...) utils::str(unclass(object), ...)

call_rfsrc <- function(X, Y, options) {
  colnames(X) <- paste0("x", seq_len(ncol(X)))
  colnames(Y) <- targets <- paste0("y", seq_len(ncol(Y)))
  response <- if (ncol(Y) > 1L) sprintf("cbind(%s)", toString(targets)) else targets
  formula <- stats::as.formula(paste(response, "~ ."), baseenv())
  do.call(randomForestSRC::rfsrc, c(list(formula = formula, data = data.frame(Y, X)), options))
}

checksum <- function(columns) sum((columns + 2) * (seq_along(columns) %% 1009 + 1))

# The arguments are all that the result keeps, so it stays small and is whole when saved. The fit's
# `training` is kept here too, so that removing `rf` removes all participants' rows.
on_first_use <- function(X, Y, options, expected, training) {
  list(X, Y, options, expected, training)
  grown <- NULL
  function() {
    if (!is.null(grown)) return(grown)
    if (!has_rfsrc()) {
      refuse(
        "`rf` is an object of the R package randomForestSRC, which is not installed. Run ",
        "install.packages(\"randomForestSRC\"); fitting and forecasting work without it"
      )
    }
    rf <- keeping_stream(call_rfsrc(X, Y, options))
    nodes <- rf$forest$nativeArray
    splits <- nodes$parmID[rf$forest$leafCount[nodes$treeID] > 0]
    columns <- c(0, as.numeric(substring(rf$xvar.names, 2L)))[splits + 1L] - 1
    if (checksum(columns) != expected) {
      warning(
        "randomForestSRC ", utils::packageVersion("randomForestSRC"), " grew other trees for `rf` ",
        "than those that make the forecasts. refinepy matches versions 3.6.0 and 3.6.1, unless a ",
        "single item has values above 100",
        call. = FALSE
      )
    }
    grown <<- rf
    rf
  }
}

option_for_python <- function(value) {
  if (!is.numeric(value) && !is.logical(value)) return(value)
  if (is.logical(value) && length(value) == 1L && !is.na(value)) return(value)
  if (length(value) == 1L && is.null(dim(value))) as.double(value) else numbers(value, "an option")
}

# What stands for `rf` in a learner that is no forest of randomForestSRC's.
without_rfsrc <- function(training) {
  force(training)
  function() refuse("only learner = \"forest\" has an rfsrc object in `rf`")
}

# `named` holds the forest's own arguments, which `rf_params` overrides or, by NULL, removes.
merged_options <- function(named, rf_params, columns) {
  if (is.null(named$mtry)) named$mtry <- floor(sqrt(columns))
  entries <- as.list(rf_params)
  entries <- entries[nzchar(names(entries)) & !duplicated(names(entries))]
  c(named[setdiff(names(named), names(entries))], entries)
}

fit_forest <- function(X, Y, named, rf_params, where, labels = colnames(X), training = NULL) {
  X <- as.matrix(X)
  Y <- as.matrix(Y)
  options <- merged_options(named, rf_params, ncol(X))
  grown <- ask(
    "grow", X = numbers(X, "X"), Y = numbers(Y, "Y"), options = lapply(options, option_for_python),
    names = column_labels(labels, seq_len(ncol(X))), where = where, has_rfsrc = has_rfsrc(),
    n_jobs = threads()
  )
  options <- Filter(Negate(is.null), options)
  if (is.null(grown)) {
    forest <- list(rf = call_rfsrc(X, Y, options), p = ncol(X), dY = ncol(Y))
  } else {
    options$seed <- -grown$seed
    # A function may answer otherwise by the time that the trees are grown again.
    if (is.function(options[["sampsize"]])) options$sampsize <- grown$sampsize
    rf <- on_first_use(X, Y, options, checksum(grown$fields$split_columns), training)
    if (!is.null(training)) training$seeds <- c(training$seeds, grown$seed)
    forest <- c(list(rf = rf), grown$fields)
  }
  forest$names <- colnames(X)
  as_forest(forest)
}

column_labels <- function(labels, columns) if (is.null(labels)) paste0("x", columns) else labels

# What Python needs to predict. Of an rfsrc object, that is only these parts.
learner_fields <- function(h_model) {
  if (!inherits(h_model, "refine_h_rf")) refuse("a forest must come from refine_fit_h_rf")
  fields <- unclass(h_model)
  rf <- fields[["rf"]]
  fields$rf <- NULL
  if (is.list(rf)) {
    parts <- c("nativeArray", "nativeArrayTNDS", "leafCount", "xvar.names", "yvar", "n")
    fields$rf <- list(forest = if (is.list(rf[["forest"]])) unclass(rf$forest)[parts])
  } else if (is.null(fields[["used_columns"]])) {
    refuse("a forest's `rf` was removed, so it cannot predict")
  }
  as_arrays(fields)
}

stabilize <- function(h_models, X, labels) {
  learners <- lapply(unname(h_models), learner_fields)
  ask("stabilize", learners = learners, X = X, names = labels, n_jobs = threads())
}

refine_fit_h_rf <- function(X, Y, ntree = 1000, nodesize = 5, mtry = NULL, bootstrap = "by.root",
                            samptype = "swr", na.action = "na.omit", rf_params = list()) {
  list(X, Y)
  named <- list(
    ntree = ntree, mtry = mtry, nodesize = nodesize, bootstrap = bootstrap, samptype = samptype,
    na.action = na.action
  )
  fit_forest(X, Y, named, rf_params, "forest")
}

refine_predict_h_rf <- function(h_model, X_new) {
  force(h_model)
  rows <- numbers(X_new, "X_new")
  labels <- column_labels(colnames(X_new), seq_len(ncol(rows)))
  predictions <- stabilize(list(h_model), rows, labels)[[1L]]
  colnames(predictions) <- paste0("y", seq_len(ncol(predictions)))
  predictions
}
