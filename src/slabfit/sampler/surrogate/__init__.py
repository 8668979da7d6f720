"""The one sampler for likelihoods that are not Gaussian: Gaussian moves propose, and a pass over the rows corrects."""
