# What the original does not give: how far a fit can be trusted.

is_as_fitted <- function(model, again) {
  learners <- function(it) lapply(it$h_models_list, function(h) {
    unclass(h)[setdiff(names(unclass(h)), c("rf", "names", "level"))]
  })
  parts <- function(it) {
    list(if (!is_decoded(again, 1L)) list(it$a_list, it$beta_list), learners(it), it$x_idx)
  }
  isTRUE(all.equal(parts(model), parts(again), check.attributes = FALSE))
}

training_in <- function(model) {
  rf <- if (length(model$h_models_list)) .subset2(model$h_models_list[[1L]], "rf")
  if (is.function(rf)) environment(rf)$training
}

# The bytes of a model file that holds the fit's diagnostics, worked out on first use.
assessed <- function(model) {
  if (!inherits(model, "refine_model")) refuse("model must come from refine_fit or refine_load")
  content <- attr(model, "file")
  if (is.null(content)) {
    training <- training_in(model)
    if (is.null(training)) {
      refuse(
        "this needs the training data that refinepy's refine_fit keeps. A fit lacks them if the ",
        "original or an earlier refinepy made it, if `rf` was removed, or if an option in ",
        "rf_params had randomForestSRC grow it. Fit it again"
      )
    }
    if (is.null(training$file)) {
      training$file <- ask(
        "assess", study = training$study, options = training$options, labels = training$labels,
        seeds = training$seeds, n_jobs = threads()
      )
    }
    content <- training$file
  }
  if (!is_as_fitted(model, suppressMessages(model_from_bytes(content, "the model")))) {
    refuse("the model was changed after it was fitted, so its figures would be another model's")
  }
  content
}

table_of <- function(model, what) {
  columns <- ask("tell_of", content = assessed(model), what = what)
  as.data.frame(lapply(columns, unlist), optional = TRUE, stringsAsFactors = FALSE)
}

refine_verdict <- function(model) table_of(model, "verdict")

refine_accuracy <- function(model) table_of(model, "accuracy")

refine_coefficients <- function(model) table_of(model, "coefficients")

refine_drivers <- function(model) table_of(model, "drivers")

for_patients <- function(model, Y0_new, what, ...) {
  content <- assessed(model)
  rows <- model_rows(model, Y0_new)[, order(c(model$x_idx, model$z_idx)), drop = FALSE]
  ask("tell_of", content = content, what = what, Y0_new = unname(rows), n_jobs = threads(), ...)
}

refine_explain <- function(model, Y0_new) {
  lapply(for_patients(model, Y0_new, "explanation"), function(visit) {
    terms <- unlist(visit$terms)
    sizes <- c(length(terms), nrow(visit$parts) / length(terms), ncol(visit$parts))
    aperm(array(visit$parts, sizes, list(terms, NULL, unlist(visit$items))), c(2L, 1L, 3L))
  })
}

refine_interval <- function(model, Y0_new, level = 0.9) {
  found <- for_patients(model, Y0_new, "intervals", level = level)
  lapply(found, function(visit) {
    lapply(visit[c("forecast", "lower", "upper")], `colnames<-`, unlist(visit$items))
  })
}

refine_report <- function(model, path, overwrite = FALSE) {
  ask("report", content = assessed(model), path = path.expand(path), overwrite = isTRUE(overwrite))
  invisible(path)
}
