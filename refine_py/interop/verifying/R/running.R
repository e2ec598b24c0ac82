# The last file of the refinepy that a verification installs for itself. It calls the refine-py
# that is verifying, in the folder `running`, whichever one R or its Python would find otherwise.

has_port <- function(python) FALSE

usual_start <- start_python
start_python <- function() {
  usual_start()
  reticulate::import_from_path("refine_py", dirname(running))
}

usual_port <- port
port <- function() {
  module <- usual_port()
  if (!startsWith(normalizePath(module$`__file__`, "/"), paste0(running, "/"))) {
    stop("the script has started a Python of its own, which has another copy of refine-py")
  }
  module
}
