# W1 with R's vpc. Arguments: observations, simulation table, output CSV, bin edges.
arguments <- commandArgs(trailingOnly = TRUE)
suppressPackageStartupMessages(library(vpc))

# data.table's reader, which is quicker than vpc's own read_table_nm().
obs <- data.table::fread(arguments[1], data.table = FALSE)
sim <- data.table::fread(cmd = paste("LC_ALL=C grep -v '^ *[A-Z]'", shQuote(arguments[2])), data.table = FALSE)
names(sim) <- c("ID", "TIME", "DV", "PRED", "MDV", "STRT")

result <- vpc(
  sim = sim, obs = obs, stratify = "STRT", pred_corr = TRUE, pi = c(0.1, 0.9), ci = c(0.025, 0.975),
  bins = as.numeric(strsplit(arguments[4], ",")[[1]]), vpcdb = TRUE
)
write.csv(merge(result$vpc_dat, result$aggr_obs, by = c("strat", "bin")), arguments[3])
