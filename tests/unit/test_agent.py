import pytest

from klamm.executor.agent import Agent, FencedError
from klamm_schemas.codec import encode
from klamm_schemas.private.leases import AttemptId, End, Lease, LeasedJob, Registration, Start

ATTEMPT = AttemptId("u", 0, 1)
JOB = (b"p/e/u", encode(LeasedJob(job_id="a", resources_milli=(), launch="{}")))
TOMBSTONE = (b"p/e/u/0/1", None)


def lease(generation, address=b"p/e"):
    return address + b"/u/0/1", encode(Lease(generation=generation, node="n"))


def registration(generation, lost=False):
    return b"p/e", encode(Registration(generation=generation, lost=lost))


class Driver(list):
    def launch(self, task):
        self.append("launch")

    def stop(self, attempt):
        self.append("stop")

    def forget(self, attempts):
        self.append("forget")


@pytest.fixture
def driver():
    return Driver()


@pytest.fixture
def agent(driver):
    agent = Agent("p", "e", [], driver, lambda: 100)
    agent.report()
    agent.read([registration(100), JOB])
    return agent


def test_only_a_lease_of_its_own_address_and_generation_is_launched(agent, driver):
    agent.read([lease(99), lease(100, b"p/e2")])
    assert driver == []


def test_a_lease_read_again_is_not_launched_again_even_after_its_end(agent, driver):
    agent.read([lease(100)])
    agent.read([lease(100)])
    agent.ended(End(ATTEMPT, "succeeded", 0, "", 0))
    agent.acknowledged(agent.report())
    agent.read([lease(100)])
    assert driver == ["launch", "forget"]


def test_a_lease_that_is_already_revoked_is_reported_gone_and_never_launched(agent, driver):
    agent.read([lease(100), TOMBSTONE])
    assert (driver, [end.state for end in agent.report().ends]) == ([], ["stopped"])


def test_a_lost_executor_registers_anew_and_holds_its_news_until_it_is_accepted(agent):
    agent.read([lease(100)])
    agent.read([registration(100, lost=True)])
    agent.ended(End(ATTEMPT, "succeeded", 0, "", 0))
    report = agent.report()
    assert (report.generation, report.ends) == (101, [])
    assert [present.attempt for present in report.inventory.present] == [ATTEMPT]
    agent.read([registration(101)])
    assert [end.attempt for end in agent.report().ends] == [ATTEMPT]


def test_an_executor_whose_clock_went_back_registers_above_its_predecessor(driver):
    agent = Agent("p", "e", [], driver, lambda: 100)
    agent.read([registration(500)])
    assert agent.report().generation == 501


def test_a_newer_executor_of_the_same_name_fences_it(agent):
    with pytest.raises(FencedError, match="KLAMM_NODE_NAME"):
        agent.read([registration(101)])


def test_a_report_can_wait_only_while_no_room_stands_idle(agent):
    agent.read([lease(100)])
    agent.started(Start(ATTEMPT, 0))
    assert agent.can_wait
    agent.ended(End(ATTEMPT, "succeeded", 0, "", 0))
    assert not agent.can_wait
    agent.report()
    agent.leave()
    assert not agent.can_wait
