<?php

// Symfony Messenger: a delayed message and an abandoned one are both handled after a kill.

declare(strict_types=1);

use Symfony\Component\EventDispatcher\EventDispatcher;
use Symfony\Component\Messenger\Bridge\Redis\Transport\Connection;
use Symfony\Component\Messenger\Bridge\Redis\Transport\RedisTransport;
use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\EventListener\StopWorkerOnMessageLimitListener;
use Symfony\Component\Messenger\Handler\HandlersLocator;
use Symfony\Component\Messenger\MessageBus;
use Symfony\Component\Messenger\Middleware\HandleMessageMiddleware;
use Symfony\Component\Messenger\Stamp\DelayStamp;
use Symfony\Component\Messenger\Worker;

require 'Symfony/Component/EventDispatcher/autoload.php';
require 'Symfony/Component/Messenger/autoload.php';
require_once 'Symfony/Component/Messenger/Bridge/Redis/autoload.php';

$port = (int) getenv('BROKER_PORT');

$connect = fn (string $consumer) => new RedisTransport(Connection::fromDsn(
    "redis://127.0.0.1:$port/orders/workers/$consumer",
    ['delete_after_ack' => true, 'redeliver_timeout' => 0],
));

$send = function (RedisTransport $transport, string $name, int $delayMs = 0): void {
    $due = floor(microtime(true) * 1000) + $delayMs;
    $transport->send(new Envelope((object) compact('name', 'due'), [new DelayStamp($delayMs)]));
};

$early = 0;
$work = function (RedisTransport $transport, int $count) use (&$early): void {
    $names = [];
    $handler = function (object $order) use (&$names, &$early): void {
        $names[] = $order->name;
        $early += (int) (microtime(true) * 1000 < $order->due);
    };
    $bus = new MessageBus([new HandleMessageMiddleware(new HandlersLocator(['*' => [$handler]]))]);
    $events = new EventDispatcher();
    $events->addSubscriber(new StopWorkerOnMessageLimitListener($count));
    (new Worker(['orders' => $transport], $bus, $events))->run(['sleep' => 20_000]);
    sort($names);
    echo '> handled ', implode(' ', $names), "\n";
};

$alice = $connect('alice');
$send($alice, 'tomorrow', 86_400_000);
$send($alice, 'prompt');
$work($alice, 1);
$send($alice, 'abandoned');
echo '> took ', $alice->get()[0]->getMessage()->name, "\n";
$send($alice, 'delayed', 1000);

echo "> kill\n";
fgets(STDIN);

// A Messenger worker exits when it loses its broker, and its supervisor starts another.
$work($connect('bob'), 2);
echo "> early $early\n";

$redis = new Redis();
$redis->connect('127.0.0.1', $port);
echo '> stream ', $redis->xLen('orders'), ' scheduled ', $redis->zCard('orders__queue'), "\n";
