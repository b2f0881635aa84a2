from suites import recorded_run


def test_a_recorded_answer_without_its_messages_cannot_pass_a_check_of_tool_calls():
    outputs = {"whole": [{"role": "assistant", "content": "done"}], "bare": "done"}
    results = recorded_run(outputs, [{"forbidden_tools": ["refund"]}])
    assert ([row["status"] for row in results.rows()], results.exit_code) == (["passed", "error"], 3)
