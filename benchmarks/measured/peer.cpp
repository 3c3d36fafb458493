// Prints the seconds that some steps of messages take in SimGrid, and the CPU time of its event loop.
// Each line of standard input is one of:
//   link BYTES_PER_SECOND             links are numbered as they come
//   route SOURCE TARGET LINK...
//   send RANK PEER BYTES | receive RANK PEER | wait RANK
#include <cstdio>
#include <ctime>
#include <iostream>
#include <map>
#include <simgrid/s4u.hpp>
#include <sstream>

using namespace simgrid::s4u;

struct Action {
  char kind;
  Mailbox* mailbox = nullptr;
  uint64_t bytes = 0;
};

static void perform(const std::vector<Action>& actions) {
  static char content;
  char* received;
  std::vector<CommPtr> posted;
  for (const Action& action : actions) {
    if (action.kind == 's') posted.push_back(action.mailbox->put_async(&content, action.bytes));
    if (action.kind == 'r') posted.push_back(action.mailbox->get_async<char>(&received));
    if (action.kind != 'w') continue;
    for (const CommPtr& message : posted) message->wait();
    posted.clear();
  }
}

int main(int count, char** arguments) {
  Engine engine(&count, arguments);
  Engine::set_config("network/model:CM02");      // plain max-min,
  Engine::set_config("network/crosstraffic:0");  // without acknowledgements
  Engine::set_config("network/TCP-gamma:1e18");  // or a window
  Engine::set_config("contexts/stack-size:64");
  NetZone* zone = create_full_zone("machine");
  std::map<int, Host*> hosts;
  std::map<int, std::vector<Action>> programs;
  std::vector<Link*> links;
  auto host = [&](int rank) {
    if (!hosts.count(rank)) hosts[rank] = zone->create_host("n" + std::to_string(rank), 1)->seal();
    return hosts[rank];
  };
  auto between = [](int source, int target) {
    return Mailbox::by_name(std::to_string(source) + " " + std::to_string(target));
  };

  for (std::string line, word; std::getline(std::cin, line);) {
    std::istringstream fields(line);
    double first, second = 0, bytes = 0;
    fields >> word >> first >> second;
    if (word == "link") {
      links.push_back(zone->create_link(std::to_string(links.size()), first)->seal());
    } else if (word == "route") {
      std::vector<LinkInRoute> path;
      for (size_t link; fields >> link;) path.emplace_back(links[link]);
      zone->add_route(host(first)->get_netpoint(), host(second)->get_netpoint(), nullptr, nullptr,
                      path, false);
    } else if (word == "send") {
      fields >> bytes;
      programs[first].push_back({'s', between(first, second), uint64_t(bytes)});
    } else {
      programs[first].push_back({word[0], word == "wait" ? nullptr : between(second, first)});
    }
  }
  zone->seal();
  for (const auto& program : programs)
    Actor::create("rank", hosts[program.first], [&program] { perform(program.second); });

  const std::clock_t started = std::clock();
  engine.run();
  std::printf("%.9g %.6g\n", Engine::get_clock(), double(std::clock() - started) / CLOCKS_PER_SEC);
}
