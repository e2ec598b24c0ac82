# Source this file in place of library(REFINE). The functions keep their names, arguments and
# numbers, and draw from R's own random stream, but refine-py does the work.
#
# It needs the reticulate package, and RETICULATE_PYTHON set to a Python that has refine-py.
# options(refine_py.n_jobs = 1) limits the threads. Models are plain lists, so saveRDS keeps them.

invisible(list2env(envir = environment(), local(envir = new.env(parent = baseenv()), {
  # Starting Python may draw random numbers, which must not move the script's stream.
  port <- local({
    home <- globalenv()
    state <- home[[".Random.seed"]]
    module <- tryCatch(reticulate::import("refine_py.interop.reticulate"), error = function(e) {
      stop(
        "refine-py cannot be reached: install.packages(\"reticulate\"), and before sourcing this ",
        "file set RETICULATE_PYTHON to a Python that has refine-py.\n", conditionMessage(e),
        call. = FALSE
      )
    })
    if (!is.null(state)) home[[".Random.seed"]] <- state
    module
  })

  draws <- list(
    runif = function(n) stats::runif(n),
    rnorm = function(n) stats::rnorm(n),
    sample = function(n, size) sample.int(n, size)
  )

  # Python hands back a vector as an array of one dimension.
  from_python <- function(value) {
    if (is.list(value)) return(lapply(value, from_python))
    if (length(dim(value)) == 1L) dim(value) <- NULL
    value
  }

  ask <- function(action, ...) {
    answer <- port$serve(action, list(...), draws)
    for (message in answer$warnings) warning(message, call. = FALSE)
    if (!is.null(answer$error)) stop(answer$error, call. = FALSE)
    from_python(answer$value)
  }

  # An integer NA would reach Python as a number, and a long vector as a slow list.
  numbers <- function(x) {
    x <- as.matrix(x)
    if (!is.numeric(x) && !is.logical(x)) stop("expected a table of numbers", call. = FALSE)
    matrix(as.double(x), nrow(x), ncol(x))
  }
  indices <- function(x) if (length(x)) as.array(if (is.logical(x)) x else as.double(x))
  as_arrays <- function(x) {
    if (is.list(x)) lapply(as.list(x), as_arrays) else if (is.numeric(x)) as.array(x) else x
  }
  visits <- function(followups) {
    lapply(unname(followups), function(it) list(Yt = numbers(it$Yt), idx0 = indices(it$idx0)))
  }
  threads <- function() as.integer(getOption("refine_py.n_jobs", -1L))
  dictionary <- function(entries) if (length(entries)) as.list(entries)

  # A forest fitted by the R package itself works too; only these parts of it are needed.
  forest_arrays <- function(h_model) {
    h_model <- unclass(h_model)
    if (!is.null(h_model$rf)) {
      parts <- c("nativeArray", "nativeArrayTNDS", "leafCount", "xvar.names", "yvar", "n")
      h_model$rf <- list(forest = unclass(h_model$rf$forest)[parts])
    }
    as_arrays(h_model)
  }
  as_forest <- function(fields) structure(fields, class = "refine_h_rf")

  name_items <- function(fit, Y0, followups) {
    for (k in seq_along(followups)) {
      labels <- list(colnames(followups[[k]]$Yt), colnames(Y0)[fit$x_idx])
      if (any(lengths(labels))) dimnames(fit$B_list[[k]]) <- labels
    }
    fit
  }

  list(
    refine_fit = function(Y0, followups, z_idx = NULL, ridge = 1e-6, pinv_tol = NULL,
                          ntree = 1000, nodesize = 5, mtry = NULL, bootstrap = "by.root",
                          samptype = "swr", na.action = "na.omit", rf_params = list()) {
      fit <- ask(
        "fit", Y0 = numbers(Y0), followups = visits(followups), z_idx = indices(z_idx),
        ridge = ridge, pinv_tol = pinv_tol, ntree = ntree, nodesize = nodesize, mtry = mtry,
        bootstrap = bootstrap, samptype = samptype, na_action = na.action,
        rf_params = dictionary(rf_params), n_jobs = threads()
      )
      fit$h_models_list <- lapply(fit$h_models_list, as_forest)
      fields <- c("B_list", "a_list", "beta_list", "h_models_list", "x_idx", "z_idx", "p_in", "dX")
      structure(name_items(fit[fields], Y0, followups), class = "refine_model")
    },
    refine_predict = function(model, Y0_new) {
      if (!inherits(model, "refine_model")) stop("model must come from refine_fit", call. = FALSE)
      fields <- as_arrays(unclass(model)[c("B_list", "a_list", "beta_list", "x_idx", "z_idx")])
      fields$h_models_list <- lapply(model$h_models_list, forest_arrays)
      ask("predict", model = fields, Y0_new = numbers(Y0_new), n_jobs = threads())
    },
    refine_fit_B = function(Y0, followups, z_idx = NULL, ridge = 1e-6, pinv_tol = NULL) {
      fit <- ask(
        "fit_linear", Y0 = numbers(Y0), followups = visits(followups), z_idx = indices(z_idx),
        ridge = ridge, pinv_tol = pinv_tol
      )
      name_items(fit, Y0, followups)
    },
    refine_fit_h_rf = function(X, Y, ntree = 1000, nodesize = 5, mtry = NULL,
                               bootstrap = "by.root", samptype = "swr", na.action = "na.omit",
                               rf_params = list()) {
      as_forest(ask(
        "fit_forest", X = numbers(X), Y = numbers(Y), ntree = ntree, nodesize = nodesize,
        mtry = mtry, bootstrap = bootstrap, samptype = samptype, na_action = na.action,
        rf_params = dictionary(rf_params), n_jobs = threads()
      ))
    },
    refine_predict_h_rf = function(h_model, X_new) {
      predictions <- ask(
        "predict_forest", h_model = forest_arrays(h_model), X_new = numbers(X_new),
        n_jobs = threads()
      )
      colnames(predictions) <- paste0("y", seq_len(ncol(predictions)))
      predictions
    },
    refine_split_baseline = function(Y0, z_idx = NULL) {
      columns <- ask("split", Y0 = numbers(Y0), z_idx = indices(z_idx))
      parts <- lapply(columns, function(chosen) as.matrix(Y0)[, chosen, drop = FALSE])
      c(stats::setNames(parts, c("X0", "Z0")), columns)
    },
    pinv_svd = function(A, tol = NULL) ask("invert", A = numbers(A), tol = tol),
    generate_synthetic_data = function(N, d, q, T) ask("simulate", N = N, d = d, q = q, T = T)
  )
})))
