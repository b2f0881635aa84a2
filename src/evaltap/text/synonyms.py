"""Words that can stand for one another without changing a fact, and words that cannot."""

# The first of each group stands for the rest.
_GROUPS = """
allow permit let; ban forbid prohibit; begin began begun start commence; end finish conclude; buy bought purchase
big large huge; small little tiny; fast quick rapid; cheap inexpensive; cost price fee charge; get got receive obtain
need require must; help assist aid; show shown display; use utilise employ; make made create produce; keep kept retain
choose chose chosen select pick; give gave given provide offer supply; include contain comprise; call refer known name
found establish; locate situate; kind type sort variety; many several multiple numerous various; main primary chief
often frequently commonly; usually typically generally normally; approximately roughly around; each every per
customer consumer client; film movie; shop store; child children kid; person people; employee staff worker
write wrote written; take took taken; pay paid; sell sold; build built; hold held; send sent; become became; win won
want wish intend; try attempt; change alter modify; increase rise rose raise grow grew; decrease fall fell drop reduce
"""
_OPPOSITES = """
open closed; allow ban; increase decrease; before after; more less; most least; maximum minimum; above below; first last
higher lower; larger smaller; early late; include exclude; required optional; free paid; buy sell; win lose; begin end
indoor outdoor; public private; north south; east west; 이상 이하; 이전 이후; 최대 최소; 증가 감소; 무료 유료; 오전 오후
포함 제외; 필수 선택; 이내 이후; 실내 실외; 시작 종료; 영업 휴무
"""
GROUPS, OPPOSITES = (
    [group.split() for line in table.strip().splitlines() for group in line.split(";")]
    for table in (_GROUPS, _OPPOSITES)
)
