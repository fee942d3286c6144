# W6 with nlmixr2est. Arguments: workload, folder, and what to do: "data" writes the workload's
# data set from nlmixr2data, "once" fits it, "first" also records that fit, and "twice" records
# a second fit, for which the model is compiled. "saem" is as "twice", by SAEM in place of FOCE-I.
arguments <- as.list(commandArgs(trailingOnly = TRUE))
names(arguments) <- c("name", "folder", "task")
file <- file.path(arguments$folder, "data.csv")

if (arguments$task == "data") {
  given <- switch(arguments$name, theophylline = nlmixr2data::theo_sd, phenobarbital = nlmixr2data::pheno_sd)
  given$EVID <- as.integer(given$AMT > 0)
  write.csv(given[c("ID", "TIME", "AMT", "DV", "EVID")], file, row.names = FALSE, quote = FALSE, na = ".")
  quit()
}

suppressPackageStartupMessages(library(nlmixr2est))
rxode2::setRxThreads(1L)
data.table::setDTthreads(1L)
records <- read.csv(file, na.strings = ".")

model <- switch(arguments$name,
  theophylline = function() {
    ini({
      t1 <- 0.45; t2 <- 1; t3 <- 3.45; additive <- 0.7
      e1 ~ 0.6; e2 ~ 0.3; e3 ~ 0.1
    })
    model({
      ka <- exp(t1 + e1); cl <- exp(t2 + e2); v <- exp(t3 + e3)
      linCmt() ~ add(additive)
    })
  },
  phenobarbital = function() {
    ini({
      t1 <- -4.83; t2 <- -0.51; additive <- 3
      e1 + e2 ~ c(0.1, 0.01, 0.1)
    })
    model({
      cl <- exp(t1 + e1); v <- exp(t2 + e2)
      linCmt() ~ add(additive)
    })
  },
  saturable = function() {
    ini({
      t1 <- 0.3; t2 <- 2.7; t3 <- 3.7; t4 <- 1; proportional <- 0.3
      e1 ~ 0.3; e2 ~ 0.3; e3 ~ 0.3
    })
    model({
      ka <- exp(t1 + e1); vm <- exp(t2 + e2); v <- exp(t3 + e3); km <- exp(t4)
      d/dt(depot) <- -ka * depot
      d/dt(central) <- ka * depot - vm * central / v / (km + central / v)
      conc <- central / v
      conc ~ prop(proportional)
    })
  },
  "106" = function() {
    ini({
      t1 <- 0.5; t2 <- 3.5; t3 <- 1; t4 <- 4; t5 <- 2; t6 <- 1; t7 <- 1; t8 <- 0.5
      proportional <- 0.2236068
      e1 + e2 + e3 ~ c(0.2, 0.01, 0.2, 0.01, 0.01, 0.2)
    })
    model({
      size <- log(WT / 70)
      ka <- exp(t1 + e1)
      v <- exp(t2 + size + e2)
      cl <- exp(t3 + 0.75 * size + t6 * log(EGFR / 90) + t7 * log(AGE / 35) + t8 * log(ALB / 4.5) + e3)
      vp <- exp(t4 + size)
      q <- exp(t5 + 0.75 * size)
      conc <- 1000 * linCmt()
      conc ~ prop(proportional)
    })
  }
)

fitted <- function() {
  started <- sum(proc.time()[c("user.self", "sys.self")])
  is_saem <- arguments$task == "saem"
  control <- (if (is_saem) saemControl else foceiControl)(print = 0L, calcTables = FALSE)
  fit <- suppressMessages(nlmixr2(model, records, est = if (is_saem) "saem" else "focei", control = control))
  seconds <- sum(proc.time()[c("user.self", "sys.self")]) - started
  # SAEM's likelihood is computed only on request, and is not timed or used.
  c(if (is_saem) 0 else fit$objf, !is.null(fit$cov), seconds, fit$theta, diag(fit$omega))
}
result <- fitted()
if (arguments$task %in% c("twice", "saem")) result <- fitted()
if (arguments$task != "once") {
  cat(format(result, digits = 12), "\n", file = file.path(arguments$folder, "nlmixr2est.fit"), append = TRUE)
}
