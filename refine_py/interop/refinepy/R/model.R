# The whole model: a linear stage and a forest for each visit.

refine_split_baseline <- function(Y0, z_idx = NULL) {
  Y0 <- as.matrix(Y0)
  columns <- ask("split", Y0 = matrix(0, 1L, ncol(Y0)), z_idx = indices(z_idx, "z_idx"))
  parts <- lapply(columns, function(chosen) if (length(chosen)) Y0[, chosen, drop = FALSE])
  c(stats::setNames(parts, c("X0", "Z0")), columns)
}

study_for_python <- function(Y0, followups, z_idx) {
  baseline <- numbers(Y0, "Y0")
  visits <- lapply(unname(followups), function(visit) {
    if (!is.list(visit)) refuse("followups must be a list of list(Yt = ..., idx0 = ...)")
    list(Yt = numbers(visit$Yt, "Yt"), idx0 = indices(visit$idx0, "idx0"))
  })
  list(Y0 = baseline, followups = visits, z_idx = indices(z_idx, "z_idx"))
}

refine_fit_B <- function(Y0, followups, z_idx = NULL, ridge = 1e-6, pinv_tol = NULL) {
  study <- study_for_python(Y0, followups, z_idx)
  fit_linear(study, list(ridge = ridge, pinv_tol = pinv_tol, forecasts = FALSE), Y0, followups)
}

fit_linear <- function(study, options, Y0, followups) {
  fit <- do.call(ask, c("fit_linear", study, options))
  for (k in seq_along(followups)) {
    labels <- list(colnames(followups[[k]]$Yt), colnames(Y0)[fit$x_idx])
    if (any(lengths(labels))) dimnames(fit$B_list[[k]]) <- labels
  }
  fit
}

refine_fit <- function(Y0, followups, z_idx = NULL, ridge = 1e-6, pinv_tol = NULL, ntree = 1000,
                       nodesize = 5, mtry = NULL, bootstrap = "by.root", samptype = "swr",
                       na.action = "na.omit", rf_params = list(), learner = "forest",
                       reconstruction = "ols",
                       intercept = getOption("refine_py.intercept", "restore")) {
  study <- study_for_python(Y0, followups, z_idx)
  options <- list(ridge = ridge, pinv_tol = pinv_tol, reconstruction = reconstruction, intercept = intercept)
  linear <- fit_linear(study, options, Y0, followups)
  named <- list(
    ntree = ntree, mtry = mtry, nodesize = nodesize, bootstrap = bootstrap, samptype = samptype,
    na.action = na.action
  )
  columns <- c(linear$x_idx, linear$z_idx)
  features <- as.matrix(Y0)[, columns, drop = FALSE]
  labels <- column_labels(colnames(features), columns)
  options$learner <- learner
  options$rf_params <- lapply(merged_options(named, rf_params, length(columns)), option_for_python)
  training <- training_of(study, options, Y0, followups)
  if (!identical(learner, "forest")) return(fit_learners(linear, training, features))
  forests <- lapply(seq_along(followups), function(k) {
    visit <- followups[[k]]
    targets <- sweep(as.matrix(visit$Yt) %*% linear$B_list[[k]], 2L, linear$a_list[[k]], "+")
    rows <- features[visit$idx0, , drop = FALSE]
    fit_forest(rows, targets, named, rf_params, paste("visit", k), labels, training)
  })
  as_model(linear, forests)
}

# All that Python needs to make the same fit again. Every visit's learner shares it.
training_of <- function(study, options, Y0, followups) {
  labels <- list(
    columns = colnames(Y0), visits = list_names(list(followups)),
    items = lapply(unname(followups), function(visit) as.list(colnames(visit$Yt)))
  )
  list2env(list(study = study, options = options, labels = lapply(labels, as.list)), parent = emptyenv())
}

fit_learners <- function(linear, training, features) {
  found <- ask(
    "fit_learners", study = training$study, options = training$options, labels = training$labels,
    n_jobs = threads(), knows_decoded = TRUE
  )
  training$seeds <- found$seeds
  as_model(linear, lapply(found$learners, function(fields) {
    fields$names <- colnames(features)
    as_forest(c(list(rf = without_rfsrc(training)), fields))
  }))
}

as_model <- function(linear, forests) {
  # What R's decoding loses where B does not have full rank. A decoded learner has it already.
  for (k in seq_along(linear$levels)) {
    is_decoded <- !is.null(.subset2(forests[[k]], "decoded"))
    if (any(linear$levels[[k]] != 0) && !is_decoded) forests[[k]][["level"]] <- linear$levels[[k]]
  }
  fields <- c(
    linear[c("B_list", "a_list", "beta_list")], list(h_models_list = forests),
    linear[c("x_idx", "z_idx")],
    list(p_in = length(linear$x_idx) + length(linear$z_idx), dX = length(linear$x_idx))
  )
  structure(fields, class = "refine_model")
}

# The items and then the covariates. As in the original, they are found by position, unless the
# model was read from a file that names them.
model_rows <- function(model, Y0_new) {
  columns <- c(model$x_idx, model$z_idx)
  trained <- if (length(model$h_models_list)) .subset2(model$h_models_list[[1L]], "names")
  given <- colnames(Y0_new)
  from_file <- !is.null(attr(model, "file"))
  if (from_file && length(trained) && length(given)) {
    return(rows_by_name(Y0_new, trained, attr(model, "levels")))
  }
  rows <- numbers(Y0_new, "Y0_new")
  if (ncol(rows) < max(columns) || (from_file && ncol(rows) > max(columns))) {
    refuse(
      "Y0_new has ", ncol(rows), " columns, but the model was fitted on ", max(columns),
      if (is.null(dim(Y0_new))) "; keep one subject a row, with Y0[i, , drop = FALSE]"
    )
  }
  moved <- if (length(trained) == length(columns)) trained[trained != given[columns]]
  if (length(moved <- intersect(moved, given))) {
    tell(
      paste0(
        "Y0_new is matched by position, as in the original, but column ", toString(moved),
        " has moved since training; put the columns in the training order"
      ),
      "TableWarning"
    )
  }
  structure(rows[, columns, drop = FALSE], dimnames = list(NULL, given[columns]))
}

# A compact learner forecasts the answers itself, so that its file need hold no B, a or beta.
is_decoded <- function(model, k) !is.null(.subset2(model$h_models_list[[k]], "decoded"))

refine_predict <- function(model, Y0_new) {
  if (!inherits(model, "refine_model")) refuse("model must come from refine_fit or refine_load")
  rows <- model_rows(model, Y0_new)
  labels <- column_labels(colnames(rows), c(model$x_idx, model$z_idx))
  stabilized <- stabilize(model$h_models_list, rows, labels)
  # Decoding stays in R, so that whatever a script did to the fit's lists has R's meaning.
  lapply(seq_along(stabilized), function(k) {
    forecasts <- stabilized[[k]]
    if (!is_decoded(model, k)) {
      forecasts <- sweep(forecasts, 2L, model$a_list[[k]]) %*% model$beta_list[[k]]
    }
    level <- .subset2(model$h_models_list[[k]], "level")
    if (is.null(level)) forecasts else sweep(forecasts, 2L, level, "+")
  })
}

pinv_svd <- function(A, tol = NULL) ask("invert", A = numbers(A, "A"), tol = tol)

generate_synthetic_data <- function(N, d, q, T) {
  if (any(c(N, d, q, T) %% 1 != 0)) refuse("N, d, q and T must be whole numbers; round() them")
  ask("simulate", N = N, d = d, q = q, T = T)
}
