// An HTTP server for one user. It listens on loopback, and answers only requests that have its token and name it as
// their host: other users of the machine lack the first, and other web sites cannot send the second.
#pragma once
#include <functional>
#include <map>
#include <memory>
#include <thread>

#include "base/file.h"

struct event;
struct event_base;
struct evhttp;
struct evhttp_request;

namespace sonde::features {

struct HttpRequest {
  std::string path;                           // What follows "/TOKEN/".
  std::map<std::string, std::string> fields;  // Of the form in its body.
};

struct HttpResponse {
  int status = 200;
  std::string_view type = "application/json";
  std::string body;
};

class HttpServer {
 public:
  using Answer = std::function<HttpResponse(const HttpRequest&)>;

  // For port 0, the kernel chooses one.
  static Result<std::unique_ptr<HttpServer>> listen(uint16_t port);
  ~HttpServer();

  // Answers requests one at a time, on a thread that takes no signals.
  void start(Answer answer);

  std::string address() const { return origin_ + "/" + token_ + "/"; }
  // It leads to the address, but only once. So it can stand in a command line, which every user can read.
  std::string single_use_address() const { return origin_ + "/" + ticket_; }

 private:
  HttpServer() = default;
  HttpResponse respond(evhttp_request* request);
  void serve(evhttp_request* request);

  std::string origin_, token_, ticket_;
  bool is_ticket_used_ = false;
  Answer answer_;
  UniqueFd stop_;
  std::shared_ptr<event_base> loop_;
  std::shared_ptr<evhttp> http_;
  std::shared_ptr<event> stopping_;
  std::thread thread_;
};

}  // namespace sonde::features
