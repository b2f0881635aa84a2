"""Korean personal names, which no capital letter marks: known by their syllables and by what follows them."""

import re

from evaltap.text.search import KOREAN_ENDINGS

_ENDING = re.compile(KOREAN_ENDINGS)
_SURNAME = (
    "(?:남궁|황보|제갈|선우|[김이박최정강조윤장임한오서신권황안송류전홍고문양손배백허유남심노하곽성차주우구민진지나엄채원천방공현"
    "함변염여추도소석선설마길연위표명기반왕금옥육인맹제모탁국어은편용예봉])"
)
_FIRST = (
    "가건경광규기나남다대도동라루리명미민범병보봄상새서석선성세소솔수숙순슬승시아여연"
    "영예온용우원유윤은인재정종주준지진찬창채철초춘태하한해현형혜호홍효훈희"
)
_LAST = (
    "결경규균근나람래리린림미민배범별봄비빈서석선섭솔솜수숙순슬승식아안언연열엽영오온"
    "완용우욱웅운원유윤율은인재정주준중지진찬철태표하헌혁현혜호환훈훤희"
)
# Native and borrowed given names, whose syllables would let in too many ordinary words.
_WHOLE = (
    "하루|하늘|마루|누리|두리|소라|보라|유라|세라|아름|다솜|슬기|이슬|이안|이든|이준|이현|로아|로운|로하|노을|사랑|소망"
)
_PERSON = re.compile(f"{_SURNAME}(?:[{_FIRST}][{_LAST}]|{_WHOLE})")
# Few ordinary words start with these, so any two syllables after them are taken for a given name.
_SURE_PERSON = re.compile(
    "[김박곽류](?![치밥장스수물람사자포해탈진감력차]|[가-힣][은는이가을를의에도로와과만한할해히들])[가-힣]{2}"
)
_ANY_PERSON = re.compile(f"{_SURNAME}[가-힣]{{1,2}}")
# These end given names, but in running text are more often a particle or the copula: 기준은, 장소인, 여기서.
_DOUBTFUL_END = re.compile(".(?:.[인나]|[^지하서다예가채시소나성]은|[^민진현은윤영준희정연예]서)")
_NOT_NAME_WORDS = """
강사 강아지 강해진 고가용 고객 고객사 고민인 고시원 고연비 고용주 고정비 고지서 공연비 공주 교수 구독자
구매자 구성원 구성은 구세주 구해준 기다리 기다린 기다림 기사 기자 나아진 남성용 남성은 남해안 노하우 도라지
도련 도시민 도우미 마음 명승지 모기지 모서리 민주주 박사 반가운 방문자 방수용 방정식 배우 배우진 변호사
변호인 봉우리 부모 사장 서해안 선배 선보인 선생 선수 설명서 성명서 성수기 성함 소비자 소시지 소유주 소재지
손 손재주 송아지 신청자 심해진 안보리 어리석 어머 어수선 여러분 여성용 여성은 여성주 여행자 연수원 연예인
예약자 예정인 오늘 오리지 옥수수 왕자 우주선 우주인 원장 원주민 위아래 위해선 유대인 유아용 유원지 은하수
이동식 이미용 이미지 이사 이슬람 이용자 이유식 이정표 이주민 인건비 인기리 인도주 인라인 인원수 임금 장모
장인 전문가 전시용 전해진 정기선 정보원 정상인 정해진 조상 조성은 조수석 조종석 주문자 주소지 주인 지나온
지상주 지원서 지원자 지하수 지하철 진해진 차가운 차라리 최소인 최우선 최우수 편성표 편해진 하나 하느 하소연
하하하 한가운 한동안 한의사 한정식 허가서 현대식 현대인 현미경 회원
"""
_NOT_NAMES = frozenset(_NOT_NAME_WORDS.split())


def stems(word: str) -> list[str]:
    """The word, and each start of it that leaves only particles: 김민지는 gives 김민지 too."""
    return [word[:end] for end in range(min(len(word), 20), 0, -1) if _ENDING.fullmatch(word, end)]


def person_in(word: str, after: str = "") -> str | None:
    """The name that a word holds, if it looks like one. `after` is the text that follows the word."""
    for stem in stems(word):
        rest = word[len(stem) :]
        if stem in _NOT_NAMES:
            return None
        if stem.endswith(("님", "씨")):
            continue
        if re.match(f" ?[님씨]{KOREAN_ENDINGS}(?![가-힣])", rest + after) and _ANY_PERSON.fullmatch(stem):
            return stem
        if _SURE_PERSON.fullmatch(stem):
            return stem
        if _PERSON.fullmatch(stem) and not _is_derived(stem, rest) and (rest or not _DOUBTFUL_END.fullmatch(stem)):
            return stem
    return None


def could_be_person(word: str) -> bool:
    return len(word) > 2 and word not in _NOT_NAMES and _ANY_PERSON.fullmatch(word) is not None


def _is_derived(stem: str, rest: str) -> bool:
    """유지하는, 정리하지, 국가별 and 성인용 end like names."""
    if stem[-1] in "별중율용":
        return stem[1:] not in ("하율", "서율", "아율", "시율", "한별", "은별", "재용", "성용")
    return (stem[-1] == "하" and bool(rest)) or stem[1:] == "하지" or (stem[-1] == "인" and rest in ("데", "가", "지"))
