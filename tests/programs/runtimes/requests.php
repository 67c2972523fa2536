<?php
// Usage: requests.php SOCKET PAGE...
// Prints "ready" once a FastCGI server answers, and asks it for each page in turn until it has gone.
function record(int $type, string $content = ''): string
{
    return pack('CCnnxx', 1, $type, 1, strlen($content)) . $content;
}

function request(string $socket, string $page): bool
{
    [$begin, $parameters, $input, $responder] = [1, 4, 5, 1];
    $server = @stream_socket_client("unix://$socket");
    if (!$server) return false;
    $pairs = '';
    foreach (['REQUEST_METHOD' => 'GET', 'SCRIPT_FILENAME' => realpath($page)] as $name => $value) {
        $pairs .= pack('NN', strlen($name) | 1 << 31, strlen($value) | 1 << 31) . $name . $value;
    }
    fwrite($server, record($begin, pack('nx6', $responder)) . record($parameters, $pairs) . record($parameters) . record($input));
    return stream_get_contents($server) != '';
}

[$socket, $pages] = [$argv[1], array_slice($argv, 2)];
for ($tries = 0; !request($socket, $pages[0]); $tries++) {
    if ($tries == 3000) exit("no answer\n");
    usleep(10000);
}
echo "ready\n";
for ($turn = 0; request($socket, $pages[$turn % count($pages)]); $turn++);
