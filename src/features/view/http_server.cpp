#include "features/view/http_server.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <csignal>

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include "base/text.h"

namespace sonde::features {
namespace {

constexpr ssize_t largest_http_body = 4 << 20, largest_http_headers = 64 << 10;

Result<std::string> make_secret() {
  std::array<char, 16> bytes{};
  if (::getentropy(bytes.data(), bytes.size()) != 0) return fail_errno("cannot make a token", errno);
  return absl::BytesToHexString({bytes.data(), bytes.size()});
}

// The time that it takes tells nothing of the secret.
bool is_secret(std::string_view guess, std::string_view secret) {
  if (guess.size() != secret.size()) return false;
  int differences = 0;
  for (size_t i = 0; i < secret.size(); ++i) differences |= guess[i] ^ secret[i];
  return differences == 0;
}

// On any port, since `ssh -L` can change that.
bool names_loopback(const char* header) {
  const std::string host = lower_case(header ? header : "");
  std::string_view name = host;
  if (const size_t colon = name.rfind(':'); colon != name.npos && parse_unsigned(name.substr(colon + 1)))
    name = name.substr(0, colon);
  return name == "127.0.0.1" || name == "localhost" || name == "[::1]";
}

std::optional<std::map<std::string, std::string>> read_form(evbuffer* body) {
  std::string text(evbuffer_get_length(body), '\0');
  evbuffer_remove(body, text.data(), text.size());
  evkeyvalq pairs{};
  if (evhttp_parse_query_str(text.c_str(), &pairs) != 0) return std::nullopt;
  std::map<std::string, std::string> fields;
  for (const evkeyval* pair = pairs.tqh_first; pair; pair = pair->next.tqe_next) fields[pair->key] = pair->value;
  evhttp_clear_headers(&pairs);
  return fields;
}

HttpResponse plain_response(int status, std::string_view text) {
  return {status, "text/plain; charset=utf-8", fmt::format("{}\n", text)};
}

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::listen(uint16_t port) {
  std::unique_ptr<HttpServer> self(new HttpServer);
  self->token_ = SONDE_TRY(make_secret());
  self->ticket_ = SONDE_TRY(make_secret());
  self->stop_.reset(::eventfd(0, EFD_CLOEXEC));
  event_base* loop = self->stop_ ? event_base_new() : nullptr;
  if (!loop) return fail_errno("cannot start a server", errno);
  self->loop_.reset(loop, event_base_free);
  self->http_.reset(evhttp_new(loop), evhttp_free);
  const auto stop = [](int, short, void* base) { event_base_loopbreak(static_cast<event_base*>(base)); };
  self->stopping_.reset(event_new(loop, self->stop_.get(), EV_READ, stop, loop), event_free);
  event_add(self->stopping_.get(), nullptr);

  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  evconnlistener* listener =
      evconnlistener_new_bind(loop, nullptr, nullptr, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
                              -1, reinterpret_cast<sockaddr*>(&address), sizeof address);
  if (!listener)
    return fail_errno(fmt::format("cannot listen on port {}", port), errno,
                      "choose another with --port, or leave that out");
  ::getsockname(evconnlistener_get_fd(listener), reinterpret_cast<sockaddr*>(&address), &size);
  self->origin_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));

  evhttp* http = self->http_.get();
  evhttp_bind_listener(http, listener);
  evhttp_set_max_body_size(http, largest_http_body);
  evhttp_set_max_headers_size(http, largest_http_headers);
  evhttp_set_allowed_methods(http, UINT16_MAX);  // So that each is refused in the same way.
  const auto serve = [](evhttp_request* request, void* server) { static_cast<HttpServer*>(server)->serve(request); };
  evhttp_set_gencb(http, serve, self.get());
  return self;
}

HttpServer::~HttpServer() {
  if (!thread_.joinable()) return;
  ::eventfd_write(stop_.get(), 1);
  thread_.join();
}

void HttpServer::start(Answer answer) {
  answer_ = std::move(answer);
  sigset_t all, own;
  ::sigfillset(&all);
  ::sigdelset(&all, SIGBUS);  // That of a mapped file that was cut short.
  ::pthread_sigmask(SIG_BLOCK, &all, &own);
  thread_ = std::thread([this] { event_base_dispatch(loop_.get()); });
  ::pthread_sigmask(SIG_SETMASK, &own, nullptr);
}

HttpResponse HttpServer::respond(evhttp_request* request) {
  if (!names_loopback(evhttp_find_header(evhttp_request_get_input_headers(request), "Host")))
    return plain_response(403, "sonde view answers only as 127.0.0.1 or localhost. From another machine, use ssh -L.");
  const char* whole_path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
  std::string_view path = whole_path && *whole_path == '/' ? whole_path + 1 : "";
  const bool has_slash = path.find('/') != path.npos;
  const std::string_view secret = take_until(path, '/');
  const bool has_token = is_secret(secret, token_);
  if (has_token ? !has_slash : is_secret(secret, ticket_) && !std::exchange(is_ticket_used_, true)) {
    evhttp_add_header(evhttp_request_get_output_headers(request), "Location", ("/" + token_ + "/").c_str());
    return plain_response(303, "");
  }
  if (!has_token) return plain_response(403, "This address lacks the token. Use the one that sonde view printed.");
  const evhttp_cmd_type method = evhttp_request_get_command(request);
  if (method != EVHTTP_REQ_GET && method != EVHTTP_REQ_POST) return plain_response(405, "Use GET or POST.");
  auto fields = read_form(evhttp_request_get_input_buffer(request));
  if (!fields) return plain_response(400, "The body is not a form.");
  return answer_({std::string(path), *std::move(fields)});
}

void HttpServer::serve(evhttp_request* request) {
  const HttpResponse response = respond(request);
  const std::string type(response.type);
  const std::pair<const char*, const char*> headers[] = {{"Content-Type", type.c_str()},
                                                         {"Cache-Control", "no-store"},
                                                         {"Content-Security-Policy", "frame-ancestors 'none'"},
                                                         {"Cross-Origin-Resource-Policy", "same-origin"},
                                                         {"Referrer-Policy", "no-referrer"},
                                                         {"X-Content-Type-Options", "nosniff"}};
  for (const auto& [name, value] : headers) evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
  if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
    evbuffer_add(evhttp_request_get_output_buffer(request), response.body.data(), response.body.size());
  evhttp_send_reply(request, response.status, nullptr, nullptr);
}

}  // namespace sonde::features
