"""Words too common to say what a text is about."""

import string

_ENGLISH = """
about above after again against all almost also although always am an and another any anyone anything are
aren around as at be because been before being below between both but by can cannot could couldn did didn do
does doesn doing don done down during each either else enough etc even ever every few for from further get
gets got had hadn has hasn have haven having he her here hers herself him himself his how however if in into
is isn it its itself just least less let like ll many may me might more most much must my myself neither
never no nor not nothing now of off often on once one only onto or other others our ours ourselves out over
own per quite rather re really same shall she should shouldn since so some someone something still such than
that the their theirs them themselves then there therefore these they this those though through thus to too
under until up upon us ve very via was wasn we well were weren what whatever when where whether which while
who whom whose why will with within without would wouldn yes yet you your yours yourself yourselves
"""
# Splitting "it's 3.5" leaves single letters and digits.
ENGLISH = (*_ENGLISH.split(), *string.ascii_lowercase, *string.digits)
