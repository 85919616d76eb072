"""Every model and statistic through every interface, beside its fastest peer."""
