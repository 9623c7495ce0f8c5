# The process in which an R contestant is timed. It follows the protocol of worker.py.

say <- function(...) {
  cat("\nrace:", ..., "\n")
  flush(stdout())
}

read_array <- function(file, shape) {
  values <- readBin(file, "double", prod(shape))
  if (length(shape) > 1) dim(values) <- shape
  values
}

# Each file holds the number of dimensions, the shape, and the values in column order.
write_answer <- function(answer) {
  for (name in names(answer)) {
    values <- answer[[name]]
    if (isS4(values)) values <- as.matrix(values)
    shape <- if (is.null(dim(values))) length(values) else dim(values)
    writeBin(as.double(c(length(shape), shape, values)), paste0(name, ".answer"))
  }
}

do_job <- function(folder, commands) {
  home <- setwd(folder)
  on.exit(setwd(home))
  job <- new.env()
  sys.source("job.R", job)
  say("ready")
  while (readLines(commands, 1) == "run") {
    start <- Sys.time()
    result <- job$.run()
    say("time", as.double(Sys.time() - start, units = "secs"), "nan")
  }
  write_answer(job$.read(result))
  say("done")
}

options(warn = -1)
found <- suppressMessages(require(commandArgs(TRUE), character.only = TRUE, quietly = TRUE))
say(if (found) "started" else "missing")
commands <- file("stdin", "r")
while (length(folder <- readLines(commands, 1))) do_job(folder, commands)
