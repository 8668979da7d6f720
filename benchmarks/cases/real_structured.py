"""Real data with groups or several responses.

As in the last section, for these models.

| Data | Model |
| --- | --- |
| yeastG1 | `y ~ . + .:time + time` and a random intercept for `id` |
| riboflavin, batches | `y ~ .` and a random intercept for `batch` |
| mice, BMI | `Obesity.BMI` on the SNPs, `GENDER` and a random intercept for `cage` |
| mice, six traits | The first six `Biochem.*` traits, with their gaps, on the SNPs |
| spls_yeast | Its 18 responses, which nearly sum to zero, on the transcription factors |
"""

from benchmarks.agreement import agreement
from benchmarks.fitting import Problem
from benchmarks.rows import Row
from benchmarks.settings import Settings

SNPS = 10_346


def _on_candidates(responses: list[str]) -> str:
    return " + ".join(f"`{name}`" for name in responses) + " ~ ."


def run(settings: Settings) -> list[Row]:
    riboflavin = settings.table("riboflavin.csv.gz").join(settings.table("riboflavin_grouped.csv")["batch"])
    yeast = settings.table("spls_yeast.csv.gz")
    mice = settings.table("bglr_mice.parquet")
    mice, snps = mice.iloc[:, :-SNPS], mice.iloc[:, -SNPS:].to_numpy()[:, : settings.shape(0, SNPS)[1]]
    traits = [name for name in mice if name.startswith("Biochem.")][:6]
    problems = {
        "yeastG1": Problem("y ~ . + .:time + time + (1 | id)", settings.table("yeastG1.csv.gz")),
        "riboflavin, batches": Problem("y ~ . + (1 | batch)", riboflavin),
        "mice, BMI": Problem("`Obesity.BMI` ~ . + GENDER + (1 | cage)", mice, snps),
        "mice, six traits": Problem(_on_candidates(traits), mice, snps),
        "spls_yeast": Problem(_on_candidates(list(yeast.columns[:18])), yeast),
    }
    return [agreement(name, problem, settings) for name, problem in problems.items()]
