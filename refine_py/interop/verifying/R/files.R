# Noting the files that the script names, for the record. In a second run that the user did not ask
# for, also stopping it before it can write outside its copy of the folder.

real_path <- function(path) {
  if (file.exists(path) || dirname(path) == path) return(normalizePath(path, "/", FALSE))
  paste0(sub("/$", "", real_path(dirname(path))), "/", basename(path))
}

below <- function(path, folders) {
  any(startsWith(paste0(path, "/"), paste0(normalizePath(folders, "/", FALSE), "/")))
}

stop_unless_inside <- function(name, path, mode) {
  is_plain <- !grepl("^[|]|://|^clipboard", name) && !grepl("/[.][.](/|$)", path)
  is_link <- isTRUE(nzchar(Sys.readlink(path), keepNA = TRUE))
  inside <- below(path, c(setting("COPY"), tempdir(), nullfile())) && !is_link
  # A connection with no mode yet may be opened either way, as R's own files are.
  reads <- grepl("^r[tb?]?$", mode) || (mode == "" && below(path, c(.libPaths(), setting("SPARE"))))
  if (!is_plain || !(inside || reads)) {
    keep("blocked", list())
    quit("no", 1L, runLast = FALSE)
  }
}

# A `mode` of "r?" is for a name that is only looked up.
note_files <- function(names, mode = "r?") {
  if (state$busy || !is.character(names)) return(invisible())
  unwatched(for (name in names[!is.na(names) & nzchar(names) & nchar(names, "bytes") < 4000L]) {
    path <- tryCatch(real_path(name), error = function(e) "", warning = function(w) "")
    if (length(setting("GUARDED"))) stop_unless_inside(name, path, mode[1L])
    if (!nzchar(path) || isTRUE(state$seen[[path]])) next
    state$seen[[path]] <- TRUE
    if (!dir.exists(path) && !below(path, c(R.home(), tempdir()))) {
      keep("file", list(path = path, mode = mode[1L], changed = as.numeric(file.mtime(path))))
    }
  })
}

watch_files <- function() {
  for (name in c("file", "gzfile", "bzfile", "xzfile", "zstdfile")) {
    intercept(baseenv(), name, quote(note_files(description, open)))
  }
  # Packages that read from compiled code pass the name through these.
  for (name in c("path.expand", "normalizePath")) {
    intercept(baseenv(), name, quote(note_files(path)))
  }
  script <- grep("^--file=", commandArgs(), value = TRUE)
  note_files(gsub("~+~", " ", sub("^--file=", "", script), fixed = TRUE))
  if (!length(setting("GUARDED"))) return()
  intercept(baseenv(), "dir.create", quote(note_files(path, "w")))
  intercept(baseenv(), "pipe", quote(note_files("|")))
  on_loading("grDevices", function(home) {
    intercept(home, "pdf", quote(note_files(file, "w")))
    for (name in c("png", "jpeg", "tiff", "svg")) {
      intercept(home, name, quote(note_files(filename, "w")))
    }
  })
}
