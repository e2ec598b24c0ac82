# The whole model: a linear stage and a forest for each visit.

refine_split_baseline <- function(Y0, z_idx = NULL) {
  Y0 <- as.matrix(Y0)
  columns <- ask("split", Y0 = matrix(0, 1L, ncol(Y0)), z_idx = indices(z_idx, "z_idx"))
  parts <- lapply(columns, function(chosen) if (length(chosen)) Y0[, chosen, drop = FALSE])
  c(stats::setNames(parts, c("X0", "Z0")), columns)
}

refine_fit_B <- function(Y0, followups, z_idx = NULL, ridge = 1e-6, pinv_tol = NULL) {
  baseline <- numbers(Y0, "Y0")
  visits <- lapply(unname(followups), function(visit) {
    if (!is.list(visit)) refuse("followups must be a list of list(Yt = ..., idx0 = ...)")
    list(Yt = numbers(visit$Yt, "Yt"), idx0 = indices(visit$idx0, "idx0"))
  })
  fit <- ask(
    "fit_linear", Y0 = baseline, followups = visits, z_idx = indices(z_idx, "z_idx"),
    ridge = ridge, pinv_tol = pinv_tol
  )
  for (k in seq_along(followups)) {
    labels <- list(colnames(followups[[k]]$Yt), colnames(Y0)[fit$x_idx])
    if (any(lengths(labels))) dimnames(fit$B_list[[k]]) <- labels
  }
  fit
}

refine_fit <- function(Y0, followups, z_idx = NULL, ridge = 1e-6, pinv_tol = NULL, ntree = 1000,
                       nodesize = 5, mtry = NULL, bootstrap = "by.root", samptype = "swr",
                       na.action = "na.omit", rf_params = list()) {
  linear <- refine_fit_B(Y0, followups, z_idx, ridge, pinv_tol)
  named <- list(
    ntree = ntree, mtry = mtry, nodesize = nodesize, bootstrap = bootstrap, samptype = samptype,
    na.action = na.action
  )
  columns <- c(linear$x_idx, linear$z_idx)
  features <- as.matrix(Y0)[, columns, drop = FALSE]
  labels <- column_labels(colnames(features), columns)
  forests <- lapply(seq_along(followups), function(k) {
    visit <- followups[[k]]
    targets <- sweep(as.matrix(visit$Yt) %*% linear$B_list[[k]], 2L, linear$a_list[[k]], "+")
    rows <- features[visit$idx0, , drop = FALSE]
    fit_forest(rows, targets, named, rf_params, paste("visit", k), labels)
  })
  as_model(linear, forests)
}

as_model <- function(linear, forests) {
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

refine_predict <- function(model, Y0_new) {
  if (!inherits(model, "refine_model")) refuse("model must come from refine_fit or refine_load")
  rows <- model_rows(model, Y0_new)
  labels <- column_labels(colnames(rows), c(model$x_idx, model$z_idx))
  stabilized <- stabilize(model$h_models_list, rows, labels)
  # Decoding stays in R, so that whatever a script did to the fit's lists has R's meaning.
  lapply(seq_along(stabilized), function(k) {
    forecasts <- sweep(stabilized[[k]], 2L, model$a_list[[k]]) %*% model$beta_list[[k]]
    level <- .subset2(model$h_models_list[[k]], "level")
    if (is.null(level)) forecasts else sweep(forecasts, 2L, level, "+")
  })
}

pinv_svd <- function(A, tol = NULL) ask("invert", A = numbers(A, "A"), tol = tol)

generate_synthetic_data <- function(N, d, q, T) {
  if (any(c(N, d, q, T) %% 1 != 0)) refuse("N, d, q and T must be whole numbers; round() them")
  ask("simulate", N = N, d = d, q = q, T = T)
}
