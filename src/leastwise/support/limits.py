"""Every limit on size and nesting. docs/limits.md lists them for users."""

MEMORY_BYTES = 2 << 30  # for what is held by group, level, cluster or fold
BUDGETS_FOR_ROWS = 4  # rows that are held may take more, since they are no larger than the data

COLUMNS = 5_000
DESCENT_COLUMNS = 10_000_000

FORMULA_LENGTH = 200_000
FORMULA_TOKENS = 40_000
FORMULA_NESTING = 50
FORMULA_TERMS = 5_000
TERM_ORDER = 20
POWER = 30
KNOTS = 500
LAGS = 10_000
LAGGED_PARTS = 200  # names, numbers and signs inside lag() or diff(), once inner ones are written out

LINE_BYTES = 16 << 20
HEADER_ROWS = 100
COMMENT_LINES = 2_000
STREAM_SURVEY_BYTES = 64 << 20
WORKBOOK_BYTES = 1 << 30
WORKBOOK_CELLS = 50_000_000
MODEL_BYTES = 1 << 30

FOLDS = 1_000
PENALISED_COLUMNS = 100_000
RESISTANT_COLUMNS = 500

# Of an .xlsx sheet, and of a formula in one.
SHEET_ROWS = 1_048_576
SHEET_COLUMNS = 16_384
SHEET_CELL_LENGTH = 32_767
SHEET_FORMULA_LENGTH = 8_192
SQL_LENGTH = 1_000_000

ABSORBED_EFFECTS = 20
CLUSTER_WAYS = 5
BOOTSTRAP_DRAWS = 10_000_000
SAVED_CLUSTER_SUMS = 1_000_000  # that a saved model keeps, for the bootstrap of later tests

MEANS = 2_000  # rows in a table of marginal means
CONTRASTS = 20_000
READINGS = 1_000_000  # to invert at once
CALIBRATIONS = 1_000  # different settings of the other predictors among them
FORECAST = 100_000
LAGGED_FORECAST = 2_000  # steps through a response's own lags
BACKTEST_ORIGINS = 12
PLOTTED_LEVELS = 60

SEPARATE_FITS = 200_000  # groups that are fitted one by one
WINDOW_ROWS = 10_000_000_000  # in all the windows that are fitted one by one
SERIES_ROWS = 4_000_000  # that a fit by group keeps, to model each series' noise
SERIES_CELLS = 1 << 26
SERIES_COHORTS = 20_000  # sets of those series that were observed alike
COUNTED_LEVELS = 2_000_000  # of one column, before the rare ones are pooled
