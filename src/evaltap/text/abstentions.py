"""The phrases with which an answer says that it does not know, in English, Korean, Japanese and Chinese."""

import re

_SOURCES = r"(?:sources?|context|documents?|passages?|texts?|information|articles?|results?|excerpts?)"
_TOLD = r"(?:mentioned|stated|specified|provided|given|covered|found|available|included|listed|addressed)"
_KOREAN_SOURCES = "(?:문서|자료|문맥|본문|출처|지문|검색 결과|컨텍스트)"
_PHRASES = (
    r"\bi(?: do ?n't| do not) (?:know|have (?:\w+ ){0,3}(?:information|details|data|answer))|\bi have no (?:idea|info)",
    r"\bi(?:'m| am) (?:not sure|unsure)\b",
    r"\b(?:i|we)(?: can't| ?can ?not| could ?n't| could not| did ?n't| did not|(?:'m| am| was| are) "
    r"(?:unable|not able) to)"
    r" (?:find|answer|tell|say|determine|locate|confirm|provide (?:an|the|that|this) (?:answer|information))\b",
    rf"\b{_SOURCES}(?: provided| given| above)? (?:(?:do|does|did)(?: ?n't| not) (?:\w+ly )?"
    r"(?:say|mention|state|specify|contain|include|provide|give|cover|answer|address|have|list)"
    r"|(?:says?|contains?|gives?|ha(?:s|ve)) no(?:thing)?)\b",
    rf"\bnone of the (?:\w+ )?{_SOURCES} (?:say|mention|state|contain|answer|cover)",
    rf"(?:\bnot|n't) (?:been )?(?:\w+ly )?(?:{_TOLD} )?(?:in|by) "
    rf"(?:the|these|this|any(?: of the)?) (?:\w+ )?{_SOURCES}\b",
    r"\b(?:no|not enough|insufficient) (?:\w+ )?(?:information|mention)\b|\bnot (?:mentioned|specified|stated)\b",
    r"\b(?:cannot|can't) be (?:determined|answered)\b|\A\W*(?:unknown|unanswerable|no answer|not found|n/a)\W*\Z",
    r"모르겠|모릅니다|몰라요|(?:알|답할|답변할|답변드릴|답변 드릴) ?수[가는]? ?없",
    r"(?:정보|내용|답|답변|근거)[을를은는]? ?(?:찾을|확인할) ?수[가는]? ?없",
    r"(?:정보|내용|답|답변|근거)[을를은는]? ?찾지 못",
    r"(?:정보|언급|근거)[이가은는]? ?(?:없|부족)|(?:나와|언급되어|명시되어) ?있지 ?않|언급되지 ?않",
    rf"{_KOREAN_SOURCES}(?:에|에서|만으로)는?[^.\n]{{0,40}}(?:없|있지 ?않|찾지 못)",
    r"(?:わ|分)かりません|記載(?:されていません|[がは]ありません)|情報[がは](?:ありません|見つかりません)|お答えできません",
    r"不知道|无法(?:回答|确定)|無法(?:回答|確定)|(?:没有|沒有|未)(?:提到|提及|找到|相关信息|相關資訊)",
)
_ABSTENTION = re.compile("|".join(_PHRASES), re.IGNORECASE)


def abstains_in(text: str) -> bool:
    return _ABSTENTION.search(text) is not None
