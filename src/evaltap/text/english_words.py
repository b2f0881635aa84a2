"""Everyday English words, which a capital letter does not make into names."""

import re

# Words that are also common names (Park, Hill, Grace, Young, Brown, Mark) are left out on purpose.
_WORDS = """
a about above absolutely access account across action active actual ad add additional address advice affordable after
again against age agent ago ai air airline airport all allow almost along already also alternative although always am
among amount an analysis and another answer any anyone anything api apology app appeal apply approach approve april are
area around arrival arrive art article as ask at audience august authentic available average avoid away back background
bad bag baggage balance base basic be beauty because been before begin behind below benefit besides best better between
big bill birth blog body bonus book both bottom brand brief bring budget build business but buy by cabin call campaign
can cancel candidate cannot car card care case cash category cause center certain certificate change channel charge
cheap check child choice choose city class clear click client close code collaborate color come comedy comment common
community company compare competitor complete concept confirm connect cons consider contact content context continue
cook cost could count country coupon cover create creator credit criteria current customer daily data date day deal dear
debit december default delay deliver depart departure describe design despite detail did difference different digital
direct discount do doctor document does done double down dr drama drop due duration during each early east easy economy
edit effect eight either else email end engage enjoy enough ensure enter entry error estimate even event ever every
everyone everything exact example excellent except expect expert explain extra face fact fail family faq far fare
fashion fast feature february fee feedback feel few field fifth file film final find fine finish first fit fitness five
flight focus follow food for form format four fourth free fresh friday friend from full fun further future game general
genre gentle get gift give glad global go goal gold good got grade great group grow growth guest guide had half happy
has have he head health hello help hence her here hey hi high highlight him his history hold home hope hotel hour how
however i id idea ideal if image impact important in include increase influencer info input insight instead insurance
interest into invoice is issue it item its january job join json july june just keep key kind know language large last
late layover lead learn least leave leg less let level life lifestyle like limit line link list live local location look
low luxury made main major make makeup man many market match maximum may maybe me meal meanwhile media medium meet
member membership menu message method metric micro middle might minimum minute miss mobile model monday money month more
moreover morning most movie mr mrs ms much multiple music must my name natural near need negative neither net never new
news next nice niche night nine no nobody non none nor normal north not note nothing notice november now number
objective observation october of off offer office official often oh ok okay old on once one online only open option or
order origin original other otherwise our out outbound outcome output over overall overview own owner package paid part
partner pass passenger past pay people per percent perfect perhaps period person personal phone photo pick place plan
platform please plus pm point policy popular positive possible post potential power premium present previous price
primary priority problem proceed process product professional profile program project pros provide public purchase
purpose quality quantity query question quick range rank rate rather rationale reach read ready real reason receipt
recent recipe recommend record refund region regard regular relevant remain remember remove reply report request require
research reserve response rest result return review right risk role room round route routine rule run safe sale same
sample saturday save say schedule score search season seat second section see segment select send sensitive september
service set seven several share she ship shop short should show side similar simple since single six size skill skin
skincare small smart so social sold solo some someone something soon sorry source south special specialist specific
sport standard start state status stay step still stop stopover store story strategy strength strong student style
subject subscriber subtotal success such suggest suit summary sunday support sure system table take talk target task tax
team tech technology tell ten term test text than thank that the their them theme then there therefore these they thing
think third this those though thought three through thursday thus ticket tier time tip title to today together tomorrow
too tool top topic total tour track traffic train transfer travel trend trip true trust try tuesday turn tv two type
under understood unfortunately unique unit unknown unless until up update upgrade upon url us usd use usual valid value
vegan verdict version very via video view visit wait want warn was watch way we weather website wednesday week weekend
weight welcome well were west what when where whether which while who whole whose why wide will with within without word
work world worth would write wrong year yes yesterday yet you your zero
"""
_COMMON = frozenset(_WORDS.split())
_DERIVED = re.compile(r".{3,}(?:tion|sion|ment|ness|ship|ity|ous|ful|ally|ively|tely|ology|[ai]ble|[ae]ncy|ized?)s?")
_ENDINGS = (("s", ""), ("es", ""), ("ies", "y"), ("ied", "y"), ("ed", ""), ("ed", "e"), ("ing", ""), ("ing", "e"))
_LONG_ENDINGS = (("ly", ""), ("er", ""), ("er", "e"), ("ers", ""), ("est", ""), ("al", ""))


def is_everyday(word: str) -> bool:
    """Whether a lower-case word is a common one, a form of one, or several joined by hyphens."""
    if word in _COMMON or _DERIVED.fullmatch(word):
        return True
    if "-" in word:
        return all(map(is_everyday, word.split("-")))
    # Short words would make Billy, Sally and Tower out of everyday stems.
    endings = _ENDINGS + (_LONG_ENDINGS if len(word) > 6 else ())
    stems = (word.removesuffix(ending) + added for ending, added in endings if word.endswith(ending))
    return any(len(stem) > 2 and (stem in _COMMON or (stem[-1] == stem[-2] and stem[:-1] in _COMMON)) for stem in stems)
