"""What the storm's clients have in common."""

import threading
from abc import ABC, abstractmethod

import cronce


class ClientThread(ABC):
    """It acts from the moment that it is made, and `stop` raises what went wrong."""

    def __init__(self, client: cronce.Client) -> None:
        self._client = client
        self._stopping = threading.Event()
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._client.close()
        if self._failure:
            raise self._failure

    def _run(self) -> None:
        try:
            self._act()
        except BaseException as error:
            self._failure = error

    @abstractmethod
    def _act(self) -> None:
        """Until `_stopping` is set."""
