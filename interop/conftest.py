import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from clients import CLIENTS
from engine import PATIENCE_S, Engine


@pytest.fixture
def engine(tmp_path):
    engine = Engine(tmp_path)
    yield engine
    engine.stop()


@pytest.fixture(params=CLIENTS)
def client(request, engine):
    return request.param(engine.address)


@pytest.fixture
def admin(engine):
    return AdminClient({"bootstrap.servers": engine.address})


@pytest.fixture
def create(admin):
    def create(name, partitions=1, replicas=1, config=None, **options):
        topic = NewTopic(name, partitions, replicas, config=config or {})
        admin.create_topics([topic], **options)[name].result(PATIENCE_S)

    return create
