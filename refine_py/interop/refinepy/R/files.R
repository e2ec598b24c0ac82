# Model files, which R and Python share.

refine_load <- function(path) {
  if (!utils::file_test("-f", path)) refuse("there is no file '", path, "'")
  model_from_bytes(readBin(path, "raw", file.size(path)), path)
}

# The bytes stay with the model, since they also hold what R's fields have no place for.
model_from_bytes <- function(content, name) {
  found <- ask("read", content = content, name = name)
  model <- as_model(found$model, lapply(found$model$h_models_list, as_forest))
  items <- .subset2(model$h_models_list[[1L]], "names")[seq_len(model$dX)]
  for (k in if (length(items)) seq_along(model$B_list)) {
    dimnames(model$B_list[[k]]) <- list(found$items[[k]], items)
  }
  for (k in seq_along(model$B_list)) {
    if (!is_decoded(model, k)) next
    model$a_list[[k]] <- rep(NA_real_, model$dX)
    model$beta_list[[k]] <- t(model$B_list[[k]])
  }
  structure(model, visits = found$visits, levels = found$levels, file = content)
}

refine_save <- function(model, path, names = NULL, visits = NULL, overwrite = FALSE) {
  if (!inherits(model, "refine_model")) refuse("model must come from refine_fit or refine_load")
  target <- path.expand(path)
  content <- attr(model, "file")
  if (!is.null(content)) {
    if (is.null(c(names, visits)) && identical(model, model_from_bytes(content, path))) {
      ask("write_bytes", path = target, content = content, overwrite = isTRUE(overwrite))
      return(invisible(path))
    }
    tell("the model has changed, so its accuracy and intervals are not saved", "RefineWarning")
    if (is.null(visits) && length(attr(model, "visits")) == length(model$h_models_list)) {
      visits <- attr(model, "visits")
    }
  }
  lists <- unclass(model)[intersect(c("B_list", "a_list", "beta_list"), base::names(model))]
  if (is.null(visits)) visits <- list_names(c(rev(lists), list(model$h_models_list)))
  fields <- as_arrays(c(lapply(lists, unname), unclass(model)[c("x_idx", "z_idx")]))
  fields$h_models_list <- lapply(unname(model$h_models_list), learner_fields)
  labels <- lapply(lists, function(matrices) {
    lapply(unname(matrices), function(values) unname(dimnames(values)))
  })
  ask(
    "write", path = target, model = fields, dimnames = labels, names = as.list(names),
    visits = as.list(as.character(visits)), overwrite = isTRUE(overwrite)
  )
  invisible(path)
}

# The first names among these lists that could label the visits.
list_names <- function(lists) {
  usable <- function(labels) length(labels) && all(nzchar(labels)) && !anyDuplicated(labels)
  Find(usable, lapply(lists, names))
}

# `levels` has each text covariate's groups. The first is the reference, and has no column.
rows_by_name <- function(table, wanted, levels) {
  table <- as.data.frame(table)
  for (name in intersect(names(levels), names(table))) {
    values <- as.character(table[[name]])
    unseen <- setdiff(values, c(levels[[name]], NA, ""))
    if (length(unseen)) {
      refuse(
        "'", name, "' has the value ", toString(sQuote(unseen, FALSE)), ", but the model knows ",
        toString(sQuote(levels[[name]], FALSE)), "; recode it, or set it to NA"
      )
    }
    values[values == ""] <- NA
    for (level in levels[[name]][-1L]) table[[paste0(name, "=", level)]] <- values == level
  }
  absent <- setdiff(wanted, names(table))
  if (length(absent)) refuse("Y0_new lacks the training column ", toString(sQuote(absent, FALSE)))
  structure(numbers(table[wanted], "Y0_new"), dimnames = list(NULL, wanted))
}
