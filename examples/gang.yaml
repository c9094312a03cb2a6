# Four members meet at the leader's address, and add up the squares of their indexes.
id: gang
gang: true
completions: 4
resources: {cpu: 100m}
timeout: 2m
backoff_limit: 1
command:
  - python3
  - -c
  - |
    import os, socket, time
    index, size = int(os.environ["KLAMM_INDEX"]), int(os.environ["KLAMM_GANG_SIZE"])
    leader = os.environ["KLAMM_LEADER_ADDR"], int(os.environ["KLAMM_LEADER_PORT"])
    if index == 0:
        with socket.create_server(leader, backlog=size) as server:
            members = [server.accept()[0].makefile("rw") for _ in range(size - 1)]
        total = sum(int(member.readline()) for member in members)
        for member in members:
            print(total, file=member, flush=True)
    else:
        while (connection := socket.socket()).connect_ex(leader):
            connection.close()
            time.sleep(0.05)
        line = connection.makefile("rw")
        print(index**2, file=line, flush=True)
        total = int(line.readline())
    print(f"member {index} of {size}: the sum is {total}")
