# One kind of check with R's vpc. Arguments: kind, observations, simulation table, output CSV,
# bin edges, LLOQ, and the seconds after which to give up. The seconds of work go to OUTPUT.seconds.
arguments <- commandArgs(trailingOnly = TRUE)
suppressPackageStartupMessages({
  library(vpc)
  loadNamespace("data.table")
  if (grepl("tte", arguments[1])) loadNamespace("survival")
}) -> loaded
bins <- as.numeric(strsplit(arguments[5], ",")[[1]])
ci <- c(0.05, 0.95)

work <- function() {
  # data.table's reader, which is quicker than vpc's own read_table_nm().
  obs <- data.table::fread(arguments[2], data.table = FALSE)
  sim <- data.table::fread(cmd = paste("LC_ALL=C grep -v '^ *[A-Z]'", shQuote(arguments[3])), data.table = FALSE)
  names(sim) <- names(obs)
  if (grepl("tte", arguments[1])) sim$sim <- cumsum(c(1, diff(sim$ID) < 0))
  switch(arguments[1],
    continuous = vpc(sim = sim, obs = obs, bins = bins, ci = ci, pred_corr = TRUE, vpcdb = TRUE)$vpc_dat,
    censored = vpc_cens(sim = sim, obs = obs, bins = bins, ci = ci, lloq = as.numeric(arguments[6]), vpcdb = TRUE)$vpc_dat,
    categorical = vpc_cat(sim = sim, obs = obs, bins = bins, ci = ci, vpcdb = TRUE)$vpc_dat,
    tte = vpc_tte(sim = sim, obs = obs, sim_cols = list(sim = "sim"), vpcdb = TRUE)$sim_km,
    rtte = vpc_tte(sim = sim, obs = obs, sim_cols = list(sim = "sim"), rtte = TRUE, rtte_calc_diff = FALSE, events = 1:3, vpcdb = TRUE)$sim_km
  )
}

unlink(arguments[4])
start <- proc.time()[["elapsed"]]
limit <- as.numeric(arguments[7])
setTimeLimit(elapsed = limit)
tryCatch(write.csv(work(), arguments[4]), error = function(error) {
  if (proc.time()[["elapsed"]] - start < limit) stop(error)
})
setTimeLimit()
cat(proc.time()[["elapsed"]] - start, file = paste0(arguments[4], ".seconds"))
