"""The vocabulary of TPC-H, and text made from its grammar."""

import random

COLOURS = """
    almond antique aquamarine azure beige bisque black blanched blue blush brown burlywood burnished
    chartreuse chiffon chocolate coral cornflower cornsilk cream cyan dark deep dim dodger drab
    firebrick floral forest frosted gainsboro ghost goldenrod green grey honeydew hot indian ivory
    khaki lace lavender lawn lemon light lime linen magenta maroon medium metallic midnight mint
    misty moccasin navajo navy olive orange orchid pale papaya peach peru pink plum powder puff
    purple red rose rosy royal saddle salmon sandy seashell sienna sky slate smoke snow spring steel
    tan thistle tomato turquoise violet wheat white yellow""".split()

# A symbol stands for any one of its expansions. The words that query 13 looks for are the common
# ones, so that it excludes about one order in a hundred.
GRAMMAR = {
    "SENTENCE": ["THING ACTION END", "THING ACTION PLACE END", "THING ACTION THING END",
                 "THING PLACE ACTION THING END", "THING PLACE ACTION PLACE END"],
    "THING": ["NOUN", "ADJECTIVE NOUN", "ADJECTIVE , ADJECTIVE NOUN", "ADVERB ADJECTIVE NOUN"],
    "ACTION": ["VERB", "AUXILIARY VERB", "VERB ADVERB", "AUXILIARY VERB ADVERB"],
    "PLACE": ["PREPOSITION the THING"],
    "NOUN": 8 * "packages requests accounts deposits".split() + """
        foxes ideas theodolites instructions dependencies excuses platelets asymptotes courts
        dolphins multipliers sauternes warthogs frets dinos attainments somas patterns forges braids
        frays warhorses dugouts notornis epitaphs pearls tithes waters orbits gifts sheaves depths
        sentiments decoys realms pains grouches escapades""".split(),
    "VERB": """
        sleep wake are cajole haggle nag use boost affix detect integrate maintain nod was lose
        sublate solve thrash promise engage hinder print x-ray breach eat grow impress mold poach
        serve run dazzle snooze doze unwind kindle play hang believe doubt""".split(),
    "ADJECTIVE": 4 * "special pending unusual express".split() + """
        furious sly careful blithe quick fluffy slow quiet ruthless thin close dogged daring brave
        stealthy permanent enticing idle busy regular final ironic even bold silent""".split(),
    "ADVERB": """
        sometimes always never furiously slyly carefully blithely quickly fluffily slowly quietly
        ruthlessly thinly closely doggedly daringly bravely stealthily permanently enticingly idly
        busily regularly finally ironically evenly boldly silently""".split(),
    "PREPOSITION": """
        about above across after against along among around at atop before behind beneath beside
        besides between beyond by despite during except for from inside into near of on outside
        over past since through throughout to toward under until up upon without with
        within""".split(),
    "AUXILIARY": "do may might shall will would can could should must".split(),
    "END": [".", ";", ":", "?", "!", "--"],
}


def _expand(symbol: str, source: random.Random) -> str:
    if symbol not in GRAMMAR:
        return f" {symbol}" if symbol[0].isalpha() else symbol
    return "".join(_expand(part, source) for part in source.choice(GRAMMAR[symbol]).split())


def text_pool(sentences: int) -> str:
    """The text of which comments are slices."""
    source = random.Random(0)
    return "".join(_expand("SENTENCE", source) for _ in range(sentences))
